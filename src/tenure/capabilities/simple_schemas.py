"""A quick yes for values that fit a simple JSON Schema, as most tools' are, at a fraction of the validator's cost.

It never says no: whatever it doesn't accept, or doesn't understand, goes on to the validator.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Accepts: TypeAlias = Callable[[Any], bool]

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}
_ANNOTATIONS = {"$schema", "$id", "title", "description", "default", "examples"}
_KNOWN = _ANNOTATIONS | {"type", "properties", "required", "additionalProperties", "items"}


def accepter(schema: Any) -> Accepts:
    """`schema` has passed its meta-schema."""
    if type(schema) is bool:
        return lambda value: schema
    if type(schema) is not dict or not schema.keys() <= _KNOWN or "draft-03" in str(schema.get("$schema")):
        return lambda value: False
    named = schema.get("type", list(_TYPES))
    kinds = {kind for name in ([named] if isinstance(named, str) else named) for kind in _TYPES[name]}
    properties = {name: accepter(each) for name, each in schema.get("properties", {}).items()}
    required = set(schema.get("required", ()))
    other, item = accepter(schema.get("additionalProperties", True)), accepter(schema.get("items", True))

    def accepts(value: Any) -> bool:
        kind = type(value)
        if kind not in kinds:
            return False
        if kind is not dict:
            return kind is not list or all(map(item, value))
        for name, it in value.items():
            if not properties.get(name, other)(it):
                return False
        return required.issubset(value)

    return accepts
