"""Whether messages have the protocol's form. The commonest are told at a glance, and the SDK checks the rest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mcp_types import methods
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from tenure.gateway.listing import Json

CALL = "tools/call"

_OF_A_CALL: dict[str, type] = {"name": str, "arguments": dict, "_meta": dict}
_OF_A_RESULT: dict[str, type] = {"content": list, "structuredContent": dict, "isError": bool}


def check_call(version: str, params: Mapping[str, Any], valid_meta: Json) -> None:
    """Raises `ValidationError`."""
    if not ("name" in params and _has_only(_OF_A_CALL, params) and params.get("_meta", {}) == valid_meta):
        methods.validate_client_request(CALL, version, params)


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
    if "content" not in result or not _has_only(_OF_A_RESULT, result):
        return False
    for block in result["content"]:
        if (
            type(block) is not dict
            or len(block) != 2
            or block.get("type") != "text"
            or type(block.get("text")) is not str
        ):
            return False
    return True


def _has_only(fields: dict[str, type], found: Mapping[str, Any]) -> bool:
    return all(type(it) is fields.get(name) for name, it in found.items())
