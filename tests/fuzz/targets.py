"""Every target, by name."""

from tests.fuzz import documents, imports, ledgers, settings, texts  # noqa: F401
from tests.fuzz.harness import TARGETS

__all__ = ["TARGETS"]
