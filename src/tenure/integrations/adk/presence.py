"""What the plugin tells the services: which invocations it governs, and when a tool is running."""

from __future__ import annotations

import threading
from collections import OrderedDict
from contextvars import ContextVar

import tenure
from tenure.basics.names import brief
from tenure.integrations._shared import Conversation

_MOST_INVOCATIONS = 10_000

# The session whose tool this task runs. What a tool says to a nested runner is not the user's.
caller: ContextVar[Conversation | None] = ContextVar("tenure_adk_caller", default=None)

_governed: OrderedDict[int, None] = OrderedDict()
_lock = threading.Lock()


def mark_governed(invocation_id: str) -> None:
    """The mark outlives the invocation, as a buffering service may store its events later."""
    with _lock:
        _governed[hash(invocation_id)] = None
        _governed.move_to_end(hash(invocation_id))
        if len(_governed) > _MOST_INVOCATIONS:
            _governed.popitem(last=False)


def is_governed(invocation_id: str) -> bool:
    return hash(invocation_id) in _governed


def checked_run(run: object) -> tenure.Run:
    """It may be a `tenure.aio` one."""
    found = getattr(run, "sync", run)
    if not isinstance(found, tenure.Run):
        raise tenure.Invalid(f"Give a run, from system.boot() or tenure.attach(), not {brief(run)}.")
    return found
