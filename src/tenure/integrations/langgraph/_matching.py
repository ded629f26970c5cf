"""What a store's search and its list of namespaces take: filters on values, and patterns of labels."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

from langgraph.store.base import MatchCondition

import tenure
from tenure.toolkit import brief

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", *_ORDERINGS)


def filter_of(wanted: Any) -> Callable[[Any], bool]:
    """A test for values. An unknown operator is an error now, even if there is nothing to test."""
    if not isinstance(wanted, Mapping):
        return lambda value: _equal(value, wanted)
    tests = [
        _operator(name, each) if str(name).startswith("$") else _field(name, filter_of(each))
        for name, each in wanted.items()
    ]
    return lambda value: all(test(value) for test in tests)


def fits(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    if condition.match_type not in ("prefix", "suffix"):
        raise tenure.Invalid(f"A namespace is matched by 'prefix' or 'suffix', not {brief(condition.match_type)}.")
    spare = len(namespace) - len(condition.path)
    labels = namespace if condition.match_type == "prefix" else namespace[spare:]
    return spare >= 0 and all(wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=False))


def _field(name: Any, test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """A name with dots is a path, unless the value has that very key."""

    def holds(value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        for step in [name] if name in value or not isinstance(name, str) else name.split("."):
            value = value.get(step) if isinstance(value, dict) else None
        return test(value)

    return holds


def _operator(name: str, bound: Any) -> Callable[[Any], bool]:
    if name not in _OPERATORS:
        raise tenure.Invalid(f"A filter has no operator {brief(name)}. They are {', '.join(_OPERATORS)}.")
    if name not in _ORDERINGS:
        return lambda value: _equal(value, bound) == (name == "$eq")

    def holds(value: Any) -> bool:
        try:
            return bool(_ORDERINGS[name](value, bound))
        except TypeError:  # such as a missing field
            return False

    return holds


def _equal(value: Any, wanted: Any) -> bool:
    return bool(value == (list(wanted) if isinstance(wanted, tuple) else wanted))
