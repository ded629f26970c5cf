"""A call between its two commits."""

from __future__ import annotations

import time
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from tenure.basics import crashpoints
from tenure.basics.names import brief
from tenure.calls import meters
from tenure.calls.admission import Admission, Admitted, Caller
from tenure.calls.history import call_row, was_erased
from tenure.calls.keys import Recorded
from tenure.calls.settling import record_lost
from tenure.calls.tools import Request
from tenure.capabilities.failures import (
    ERROR,
    OK,
    UNKNOWN,
    BrokenContract,
    OutcomeUnknown,
    ToolFailed,
    message_of,
    status_of,
)
from tenure.errors import CallFailed, Conflict, Invalid, TenureError
from tenure.gate.author import Author
from tenure.journal.view import Commit
from tenure.ledger import types
from tenure.ledger.envelope import seal_body

_LONGEST_ERROR = 4000


class PendingCall:
    """A call whose intent and verdict are durable. Run the tool, and then call `finish` or `fail`, once.

    If `replayed`, its key was used before: `result` is the recorded one, and the tool must not run.
    As a context manager it records an exception as the failure, and an exit with no outcome as `unknown`.
    """

    replayed: bool = False
    result: Any = None
    result_position: int | None = None  # the event to cite
    attempts: int = 0
    _admitted: Admitted | None = None

    def __init__(self, caller: Caller, request: Request, resuming: str | None = None) -> None:
        lost = tuple(caller.registry.lost)

        def admit(commit: Commit, author: Author) -> Admitted | Recorded | TenureError:
            if lost:
                record_lost(commit, caller.life, lost)
            row = call_row(commit.calls, resuming) if resuming else None
            return Admission(commit, author, caller, request).decide(row)

        crashpoints.reach("call.before_intent")
        answer = caller.commit(admit)
        if lost:
            caller.registry.lost.difference_update(lost)
        if isinstance(answer, TenureError):
            raise answer
        self._caller = caller
        self._request = request
        self.id: str = answer.id
        if isinstance(answer, Recorded):
            self.replayed, self.result, self.result_position = True, answer.result, answer.position
            return
        self._admitted, self.attempts = answer, answer.earlier_attempts + 1
        self._doubt = UNKNOWN if answer.earlier_attempts else ERROR  # the status if all further attempts fail outright
        crashpoints.reach("call.after_intent")
        self._started = self._charged_until = time.perf_counter_ns() // 1000

    def finish(self, result: Any) -> Any:
        """Records the result, and returns it. Raises `CallFailed` if it breaks the tool's contract."""
        self._still_open()
        try:
            result, kept = self._request.stored_result(result)
            if fault := self._request.tool.check_result(result):
                raise BrokenContract(f"It ran, but its result breaks its output schema: {fault}", result)
            self._end(OK, {"content": kept})
        except BrokenContract as error:
            raise self.fail(error) from None
        self.result = result
        return result

    def fail(self, error: BaseException | str) -> CallFailed:
        """Records the failure, and returns the error to raise. Pass an `OutcomeUnknown` if the tool may have acted."""
        self._still_open()
        if not isinstance(error, BaseException | str):
            raise Invalid(f"A failure is an exception or a message, not {brief(error)}.")
        error, descriptor = ToolFailed(error) if isinstance(error, str) else error, self._request.tool.descriptor
        status, message = status_of(error, descriptor), self._message(error)
        acted = isinstance(error, BrokenContract) and not descriptor.read_only
        if status == ERROR and self._doubt != ERROR and not (acted or descriptor.read_only):
            status, message = self._doubt, f"{message.rstrip('.')}, after an attempt that gave no answer."
        result = error.result if isinstance(error, ToolFailed) else None
        outcome = {"error": self._request.to_keep(message)} | ({"acted": True} if acted else {})
        try:
            self._end(status, outcome | {"content": self._request.stored_result(result)[1]})
        except BrokenContract:
            self._end(status, outcome | {"content": None})
        if status == UNKNOWN:
            message = f"{message.rstrip('.')}. It may have acted: find out, and run `tenure calls resolve {self.id}`."
        return CallFailed(
            f"{descriptor.name} failed: {message}", status=status, call_id=self.id, result=result, acted=acted
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._admitted is not None:
            with suppress(*([TenureError] if error else [])):  # the first error is the one to see
                self.fail(error or OutcomeUnknown("Its caller gave no outcome."))

    def __repr__(self) -> str:
        return f"<PendingCall {self.id} to {self._request.tool.descriptor.name}>"

    def _retry(self, error: BaseException) -> bool:
        """Records a failed attempt and pays for the next. False if the budget has no room for it."""
        admitted, life, descriptor = self._still_open(), self._caller.life, self._request.tool.descriptor
        failure = {"attempt": self.attempts, "error": self._request.to_keep(self._message(error))}
        now, status = time.perf_counter_ns() // 1000, status_of(error, descriptor)

        def work(commit: Commit) -> bool:
            meters.charge_time(commit, life, admitted.author, descriptor, now - self._charged_until)
            if meters.exhausted(commit, admitted.author, descriptor):
                return False
            self._append(commit, admitted, types.CALL_RETRIED, status, failure)
            meters.charge_attempt(commit, life, admitted.author, descriptor)
            return True

        again = life.commit(work)
        self._charged_until = now
        self.attempts += again
        if self._doubt == ERROR:
            self._doubt = status
        return again

    def _end(self, status: str, outcome: dict[str, Any]) -> None:
        admitted, life, descriptor = self._still_open(), self._caller.life, self._request.tool.descriptor
        now = time.perf_counter_ns() // 1000
        outcome |= {"tool": descriptor.name, "attempts": self.attempts, "latency_us": now - self._started}

        def work(commit: Commit) -> int:
            position = self._append(commit, admitted, types.CALL_FINISHED, status, outcome)
            if descriptor.budgets:
                meters.charge_time(commit, life, admitted.author, descriptor, now - self._charged_until)
            return position

        crashpoints.reach("call.before_outcome")
        try:
            self.result_position = life.commit(work)
        except BrokenContract:
            raise
        except BaseException as error:
            self._admitted = None
            self._caller.registry.lost.add((self.id, self.attempts))
            if isinstance(error, TenureError):
                error.args = (f"{descriptor.name} has run, but the outcome of {self.id} wasn't recorded. {error}",)
            raise
        self._admitted = None
        crashpoints.reach("call.after_outcome")

    def _append(self, commit: Commit, admitted: Admitted, event_type: str, status: str, details: dict[str, Any]) -> int:
        if was_erased(commit, admitted.position):  # law: CA-12
            details = {"withheld": "erased"}
        plain = {"call_id": self.id, "status": status} | details
        envelope = admitted.author.envelope(event_type)
        envelope.call, envelope.proposed, envelope.status = self.id, admitted.position, status
        envelope.evidence = status == OK
        if not self._request.tool.descriptor.trusted:  # law: CA-09
            envelope.evidence = False
        try:
            body = seal_body(plain, self._request.limits, admitted.span)
        except Invalid as error:
            raise BrokenContract(f"It ran, but its result can't be recorded: {error}") from None
        return commit.append(envelope, body, plain)

    def _message(self, error: BaseException) -> str:
        return str(self._request.redacted(message_of(error)))[:_LONGEST_ERROR]

    def _still_open(self) -> Admitted:
        if self._admitted is None:
            raise Conflict(f"The call {self.id} has its outcome already. Check `replayed`, and end a call only once.")
        return self._admitted
