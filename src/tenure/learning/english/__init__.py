"""The extractor that needs no model: explicit statements in everyday English, found by rule."""

from tenure.learning.english.reader import extract

__all__ = ["extract"]
