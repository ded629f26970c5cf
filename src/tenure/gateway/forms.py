"""Whether messages have the protocol's form. The commonest are told at a glance, and the SDK checks the rest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from mcp_types import methods
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from tenure.gateway.listing import Json

CALL = "tools/call"


class _Text(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    type: Literal["text"]
    text: str


class _TextResult(msgspec.Struct, forbid_unknown_fields=True, rename="camel", gc=False):
    content: list[_Text]
    structured_content: dict[Any, Any] | msgspec.UnsetType = msgspec.UNSET
    is_error: bool = False


_OF_A_CALL = {"name", "arguments", "_meta"}
_NOTHING: Json = {}


def is_plain_call(params: Mapping[str, Any], valid_meta: Json) -> bool:
    """Whether it surely has the form of a call, and asks for nothing more than one with `valid_meta` did."""
    return (
        type(params.get("name")) is str
        and type(params.get("arguments", _NOTHING)) is dict
        and params.get("_meta", _NOTHING) == valid_meta
        and _OF_A_CALL.issuperset(params)
    )


def check_result(method: str, version: str, result: Json) -> None:
    """Raises `ValidationError`."""
    if method != CALL or version in MODERN_PROTOCOL_VERSIONS or not _is_text(result):
        methods.validate_server_result(method, version, result)


def result_for(version: str, result: Json) -> Json:
    """A call's result as that revision of the protocol has it."""
    if not _is_text(result):
        return methods.serialize_server_result(CALL, version, result | {"resultType": "complete"})
    return result | ({"resultType": "complete"} if version in MODERN_PROTOCOL_VERSIONS else {})


def _is_text(result: Json) -> bool:
    try:
        msgspec.convert(result, _TextResult)
    except msgspec.ValidationError:
        return False
    return True
