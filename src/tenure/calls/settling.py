"""Giving an outcome to a call that has none."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import msgspec

from tenure.basics.names import actor_kind, brief, check_actor, check_reason
from tenure.calls.history import CallInfo, call_row, describe, status_now, was_erased
from tenure.calls.registry import Registry
from tenure.capabilities.failures import ERROR, OK, RUNNING, UNKNOWN
from tenure.capabilities.redaction import Redactor
from tenure.errors import Blocked, Conflict, Invalid
from tenure.journal.view import Commit
from tenure.ledger import types, values
from tenure.ledger.envelope import Envelope, seal_body
from tenure.projections.proposals import HELD
from tenure.runs.life import Life


class Resolution(msgspec.Struct, frozen=True):
    """What became of a call: `ok` if it took effect, with its `result` if that is known; `error` if it didn't."""

    status: str
    result: Any = None
    reason: str | None = None

    def __post_init__(self) -> None:
        if self.status not in (OK, ERROR):
            raise Invalid(f"A call is resolved as ok (it took effect) or error (it didn't), not {brief(self.status)}.")
        if self.reason is not None:
            check_reason(self.reason)


def resolve(life: Life, registry: Registry, call: object, resolution: Resolution, actor: str) -> CallInfo:
    """What is said of a call afterwards is never evidence, even for a trusted tool."""
    if actor_kind(check_actor(actor)) not in ("human", "runtime"):  # law: CA-11
        raise Blocked(f"{actor} can't say what became of a call. It takes a person or the application.", code="CA-11")
    database, limits = life.journal.database, life.journal.limits
    stated = values.tag({"content": resolution.result, "reason": resolution.reason}, limits, "resolution")

    def work(commit: Commit) -> CallInfo:
        row = call_row(commit.calls, call)
        status = status_now(commit.reader, database, row)
        if status != UNKNOWN and not (row.outcome is None and (row.id, row.attempts) in registry.lost):
            raise Conflict(f"The call {row.id} is {status}. Only an unknown one can be resolved.", code="CA-11")
        erased = was_erased(commit, row.position)
        details = {"withheld": "erased"} if erased else _without_secrets(commit, registry, row.capability, stated)
        if resolution.status == ERROR:
            details["error"] = "It was found not to have taken effect."
        place: dict[str, Any] = {"run": life.id, "scope": row.scope, "session": row.session}
        envelope = Envelope(
            type=types.CALL_RESOLVED, call=row.id, proposed=row.position, status=resolution.status, **place
        )
        plain = {"call_id": row.id, "status": resolution.status} | details
        commit.append(envelope, seal_body(plain, limits, actor=actor), plain)
        for proposal_id, position in commit.reader.query(
            "SELECT p.id, p.position FROM proposals p JOIN events e ON e.position = p.position AND e.type = ?"
            " WHERE p.status = ? AND p.scope = ? AND p.key LIKE ?",
            (types.CALL_REQUESTED, HELD, row.scope, f"%:{row.id}"),
        ):  # these were held for a doubt that is now gone
            ended = Envelope(type=types.REVIEW_ENDED, proposal=proposal_id, proposed=position, **place)
            commit.write(ended, {"proposal_id": proposal_id, "resolved": row.id}, actor=actor)
        return describe(commit, database, [call_row(commit.calls, call)])[0]

    return life.commit(work)


def record_lost(commit: Commit, life: Life, lost: Collection[tuple[str, int]]) -> None:
    """Ends the calls whose outcome this run failed to write. To other runs they would look as if they still ran."""
    for call_id, attempts in sorted(lost):
        row = call_row(commit.calls, call_id)
        if (row.status, row.run, row.attempts) == (RUNNING, life.id, attempts):
            place: dict[str, Any] = {"run": life.id, "scope": row.scope, "session": row.session}
            envelope = Envelope(type=types.CALL_FINISHED, call=row.id, proposed=row.position, status=UNKNOWN, **place)
            commit.write(envelope, {"call_id": row.id, "status": UNKNOWN, "error": "Its outcome wasn't recorded."})


def _without_secrets(commit: Commit, registry: Registry, capability: int, stated: Any) -> dict[str, Any]:
    """The ledger knows the names of a tool's secrets. Only a run that has the tool knows their values."""
    registration = commit.existing_event(capability)[1]
    names, tool = registration["descriptor"]["secrets"], registry.tools.get(registration["name"])
    redact = Redactor([*names, *(tool.descriptor.secrets if tool else ())], names, None)
    return {field: values.tag(redact(values.untag(plain))) for field, plain in stated.items()}
