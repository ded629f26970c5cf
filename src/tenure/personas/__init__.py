"""Personas: how someone wants to be served, as cards and preferences."""

from tenure.personas.model import Card, Persona, Preference, Source

__all__ = ["Card", "Persona", "Preference", "Source"]
