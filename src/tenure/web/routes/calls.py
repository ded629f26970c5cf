"""Tool calls, and settling those of unknown outcome."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

import tenure
from tenure.basics.names import brief
from tenure.calls.history import CallInfo
from tenure.governance.tokens import Token
from tenure.web import shapes
from tenure.web.access import Reader, Reviewer, api_router, scopes_listed
from tenure.web.bodies import Body, Given
from tenure.web.idempotency import Claimed, act_once
from tenure.web.paging import PAGE, Limit, Page, PositionCursor, by_position, position_in
from tenure.web.services import Server, Services

router = api_router("Calls")

Status = Literal["ok", "error", "timeout", "blocked", "unknown", "running"]


class Resolution(Body):
    status: Literal["ok", "error"] = Field(description="`ok` if it took effect, and `error` if it didn't.")
    result: Given = Field(default=None, description="What it returned. A call under the same key gets this.")
    reason: str | None = None


@router.get("/calls")
def list_calls(
    server: Server,
    token: Reader,
    scope: str | None = None,
    status: Status | None = None,
    tool: str | None = None,
    session_id: str | None = None,
    cursor: PositionCursor = None,
    limit: Limit = PAGE,
) -> Page[shapes.Call]:
    """Newest first: in one scope, or in all that the token reaches."""
    found = [
        call
        for each in scopes_listed(token, scope)
        for call in server.system.calls.list(
            scope=each, status=status, tool=tool, session_id=session_id, before=position_in(cursor), last=limit + 1
        )
    ]
    return by_position(shapes.Call, sorted(found, key=lambda call: -call.position), limit)


@router.get("/calls/{call_id}")
def get_call(server: Server, token: Reader, call_id: str) -> shapes.Call:
    return shapes.Call.model_validate(_found(server, token, call_id))


@router.post("/calls/{call_id}/resolve")
def resolve_call(server: Server, token: Reviewer, claim: Claimed, call_id: str, resolution: Resolution) -> shapes.Call:
    """Says what became of an unknown call. It works once. As `error`, it lets the call be made again."""
    scope = _found(server, token, call_id).scope
    act_once(
        server, token, claim, scope, lambda: server.run.calls.resolve(call_id, actor=token.actor, **dict(resolution))
    )
    return shapes.Call.model_validate(server.system.calls.get(call_id))


def _found(server: Services, token: Token, call_id: str) -> CallInfo:
    missing = tenure.NotFound(f"There is no call {brief(call_id)} here. Check the id and the token's scopes.")
    try:
        call = server.system.calls.get(call_id)
    except tenure.NotFound:
        raise missing from None
    if token.scopes is not None and call.scope not in token.scopes:
        raise missing
    return call
