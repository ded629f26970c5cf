"""The ways in which an attempt can fail, and the status that each gives its call."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tenure.capabilities.descriptor import Descriptor

OK = "ok"
ERROR = "error"
TIMEOUT = "timeout"
BLOCKED = "blocked"
UNKNOWN = "unknown"
RUNNING = "running"
STATUSES = (OK, ERROR, TIMEOUT, BLOCKED, UNKNOWN, RUNNING)


class ToolFailed(Exception):
    """Raised by a provider whose tool answered with an error. `result` is that answer."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class OutcomeUnknown(Exception):
    """Raised by a provider whose tool may have acted: the connection was lost, or the call was cancelled."""


class BrokenContract(ToolFailed):
    """The tool did its work, and its result can't be used."""


def status_of(error: BaseException, descriptor: Descriptor) -> str:
    """A timeout inside the tool, such as a socket's, leaves as much doubt as one of the bus."""
    causes = list(_causes(error))
    if any(map(_is_timeout, causes)):
        if not descriptor.repeatable:  # law: CA-04
            return UNKNOWN
        return TIMEOUT
    if any(isinstance(each, _CUT_OFF) or not isinstance(each, Exception) for each in causes):
        return ERROR if descriptor.read_only else UNKNOWN
    return ERROR


_CUT_OFF = (OutcomeUnknown, ConnectionResetError, ConnectionAbortedError, BrokenPipeError)
_DEEPEST_CAUSE = 8


def _causes(error: BaseException, depth: int = _DEEPEST_CAUSE) -> Iterator[BaseException]:
    """Clients wrap what their sockets raise. A tool that raises one of our own errors has said what it means."""
    yield error
    if depth and not isinstance(error, ToolFailed | OutcomeUnknown):
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        for inner in (error.__cause__, *error.args, *members):
            if isinstance(inner, BaseException):
                yield from _causes(inner, depth - 1)


def _is_timeout(error: BaseException) -> bool:
    """By name, since those of requests, httpx and subprocess don't derive from `TimeoutError`."""
    return not isinstance(error, ToolFailed) and any("Timeout" in kind.__name__ for kind in type(error).__mro__)


def message_of(error: BaseException) -> str:
    own = isinstance(error, ToolFailed | OutcomeUnknown)
    return str(error) if own else f"{type(error).__name__}: {error}".removesuffix(": ")
