"""The ways in which an attempt can fail, and the status that each gives its call."""

from __future__ import annotations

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
    if isinstance(error, TimeoutError):
        if not descriptor.repeatable:  # law: CA-04
            return UNKNOWN
        return TIMEOUT
    if isinstance(error, OutcomeUnknown) or not isinstance(error, Exception):
        return ERROR if descriptor.read_only else UNKNOWN
    return ERROR


def message_of(error: BaseException) -> str:
    own = isinstance(error, ToolFailed | OutcomeUnknown)
    return str(error) if own else f"{type(error).__name__}: {error}".removesuffix(": ")
