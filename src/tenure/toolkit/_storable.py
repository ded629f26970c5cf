"""Whatever a framework hands over, as a value that the ledger can hold."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tenure.capabilities.contracts import as_builtins
from tenure.errors import Invalid
from tenure.ledger import values

_DEEPEST = 50


def storable(value: Any) -> Any:
    """The value itself if it can be stored. Else models and dataclasses become dicts, and any other object its text."""
    return _storable(value, _DEEPEST)


def _storable(value: Any, depth: int) -> Any:
    with suppress(Invalid):
        values.tag(value)
        return value
    if depth == 0:
        return "(nested too deeply to record)"
    if isinstance(value, Mapping):
        return {_key_text(key): _storable(each, depth - 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(each, depth - 1) for each in value]
    try:
        return _storable(as_builtins(value), depth - 1)
    except (TypeError, ValueError, RecursionError):
        return str(value)


def _key_text(key: object) -> str:
    """The ledger takes no subclass of `str`, so a StrEnum member becomes its plain value."""
    return str.__str__(key) if isinstance(key, str) else str(key)
