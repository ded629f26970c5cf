"""Whatever a framework hands over, as a value that the ledger can hold."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import tenure
from tenure.capabilities.contracts import as_builtins
from tenure.ledger import values

_DEEPEST = 50


def storable(value: Any, depth: int = _DEEPEST) -> Any:
    """The value itself if it can be stored. Else models and dataclasses become dicts, and any other object its text."""
    with suppress(tenure.Invalid):
        values.tag(value)
        return value
    if depth == 0:
        return "(nested too deeply to record)"
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else str(key): storable(each, depth - 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [storable(each, depth - 1) for each in value]
    try:
        return storable(as_builtins(value), depth - 1)
    except (TypeError, ValueError, RecursionError):
        return str(value)
