"""What an earlier call under the same idempotency key means for a new one."""

from __future__ import annotations

from typing import Any

import msgspec

from tenure.basics.names import brief
from tenure.calls.tools import Request
from tenure.capabilities.descriptor import Descriptor
from tenure.capabilities.failures import ERROR, OK, RUNNING, UNKNOWN
from tenure.errors import CallFailed, Invalid
from tenure.journal.view import View
from tenure.ledger import types, values
from tenure.projections.call_rows import CallRow


class Recorded(msgspec.Struct, frozen=True):
    """The result of an earlier call under the same key."""

    id: str
    position: int
    result: Any


def under_same_key(view: View, scope: int, key: str, request: Request) -> CallRow | None:
    rows = view.calls.under_key(scope, key, request.tool.descriptor.name)
    if not rows:
        return None
    row = rows[-1]
    asked = view.existing_event(row.position)[1]["arguments"]
    if values.fingerprint(asked) != values.fingerprint(request.kept):
        raise Invalid(
            f"The key {brief(key)} was used for {row.id}, with other arguments. Give each call its own key.",
            code="CA-03",
        )
    return row


def still_open(view: View, earlier: CallRow, status: str, descriptor: Descriptor) -> CallFailed | None:
    """The error for a call that has no outcome yet, and can't be tried again."""
    if status != RUNNING and (status != UNKNOWN or _may_repeat(view, earlier, descriptor)):
        return None
    advice = "Wait for it." if status == RUNNING else f"A person can run `tenure calls resolve {earlier.id}`."
    message = f"The call {earlier.id} under this key has no known outcome yet. {advice}"
    return CallFailed(message, status=UNKNOWN, call_id=earlier.id)


def replay(view: View, earlier: CallRow, status: str, descriptor: Descriptor) -> Recorded | CallFailed | None:
    """How it ended. `None` if the tool may run again under that key."""
    if status not in (OK, ERROR):
        return None
    envelope, outcome = view.existing_event(earlier.outcome or 0)
    if status == ERROR and envelope.type == types.CALL_RESOLVED:  # someone found that it never took effect
        return None
    if not outcome or "withheld" in outcome:
        message = f"The call {earlier.id} under this key ended as {status}, and its result was erased."
        return CallFailed(message, status=ERROR, call_id=earlier.id, acted=True)
    outcome = values.untag(outcome)
    if status == OK:
        return Recorded(earlier.id, envelope.position, outcome["content"])
    message = f"{descriptor.name} failed under this key before: {outcome['error']}"
    return CallFailed(
        message, status=ERROR, call_id=earlier.id, result=outcome["content"], acted=outcome.get("acted", False)
    )


def _may_repeat(view: View, earlier: CallRow, descriptor: Descriptor) -> bool:
    """A tool that has since become idempotent can't know what its older version did under the key."""
    then = view.existing_event(earlier.capability)[1]["descriptor"]
    return descriptor.repeatable and bool(then["idempotent"] or then["read_only"])
