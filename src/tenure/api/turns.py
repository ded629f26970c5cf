"""Whose turn it is. While an agent has one, the run is not its to use, even by a handle that it came by."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tenure.capabilities.context import running_call
from tenure.errors import Blocked

_agent: ContextVar[str | None] = ContextVar("tenure_agent", default=None)


@contextmanager
def turn_of(actor: str | None) -> Iterator[None]:
    """`None` is the application's own code."""
    token, call_token = _agent.set(actor), running_call.set(None)
    try:
        yield
    finally:
        running_call.reset(call_token)
        _agent.reset(token)


def refuse_an_agent() -> None:
    """A tool that an agent calls is the application's code, and the gate has let it run."""
    actor = _agent.get()
    if actor is not None and running_call.get() is None:  # law: AG-04
        raise Blocked(
            f"{actor} is taking its turn, and can't boot, shut down, approve, or open or end a session.",
            code="AG-04",
        )
