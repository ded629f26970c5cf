"""Personas: how someone wants to be served, as cards and preferences."""

from tenure.personas.model import Card, Persona, Preference, Source
from tenure.personas.parts import Difference, diff
from tenure.personas.rendering import instructions
from tenure.personas.routing import Choice, Routing, route
from tenure.personas.store import Imported, Personas
from tenure.personas.voting import Ballot, Vote

__all__ = [
    "Ballot",
    "Card",
    "Choice",
    "Difference",
    "Imported",
    "Persona",
    "Personas",
    "Preference",
    "Routing",
    "Source",
    "Vote",
    "diff",
    "instructions",
    "route",
]
