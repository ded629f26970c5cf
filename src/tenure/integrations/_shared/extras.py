"""The error for a framework that isn't installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tenure.errors import missing_extra


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turns a failed import in the block into the error that says what to install.

    with needs_extra("adk", "Tenure for Google ADK"):
        import google.adk
    """
    try:
        yield
    except ImportError as error:
        raise missing_extra(extra, purpose) from error
