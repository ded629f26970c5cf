"""The two ways in which a calling thread's request reaches a server. Cancelling its answer tells the server to stop."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import mcp_types as types
from mcp import ClientSession, MCPError
from mcp.shared.dispatcher import coerce_request_id
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import RootModel, ValidationError

from tenure.gateway import forms
from tenure.gateway.config import log
from tenure.gateway.lines import Lines
from tenure.gateway.listing import Json
from tenure.gateway.pipes import Inbox, Message, Outbox
from tenure.gateway.watch import OnProgress

# Only on a thread of our own. The application's can be interrupted, and other calls' callbacks would get its context.
reads_its_answers: ContextVar[bool] = ContextVar("tenure_gateway_reads_its_answers", default=False)

_Plain = RootModel[Json]
_QUICK_SECONDS = 0.05  # while a caller reads, it doesn't notice that it is cancelled


class SdkChannel:
    """Through the SDK's session, on the event loop: for every transport and protocol revision. HTTP has no inbox."""

    def __init__(self, session: ClientSession, inbox: Inbox | None, on_forgotten: Callable[[], object]) -> None:
        self._session, self.inbox, self._on_forgotten = session, inbox, on_forgotten
        self._loop = asyncio.get_running_loop()

    def send(self, method: str, params: Json, on_progress: OnProgress | None) -> Future[Json]:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            _report(on_progress, progress, total, message)

        async def ask() -> Json:
            request = types.Request[Json, str](method=method, params=params)
            try:
                result = await self._session.send_request(
                    request, _Plain, progress_callback=report if on_progress else None
                )
            except SessionNotFoundError:
                self._on_forgotten()
                raise
            return result.root

        return asyncio.run_coroutine_threadsafe(ask(), self._loop)

    def close(self) -> None:
        """The session fails its own requests as it ends."""


class Answer:
    """As much of a `Future` as one waiter needs, at a fraction of its cost. The first outcome counts."""

    def __init__(self, lines: Lines, give_up: Callable[[], bool]) -> None:
        self._outcomes: SimpleQueue[Json | BaseException] = SimpleQueue()
        self._lines, self._give_up = lines, give_up
        self.settle = self._outcomes.put

    def result(self, timeout: float) -> Json:
        deadline = time.monotonic() + timeout
        if reads_its_answers.get():
            self._lines.read_until(self._outcomes.qsize, min(timeout, _QUICK_SECONDS))
        try:
            outcome = self._outcomes.get(timeout=max(deadline - time.monotonic(), 0))
        except Empty:
            raise TimeoutError from None
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def cancel(self) -> None:
        if self._give_up():
            self.settle(CancelledError())


class PipeChannel:
    """Straight to a child's pipes, once the SDK has shaken hands. The event loop would double the cost of a call.

    Whoever takes a request out of `_pending` settles its answer.
    """

    def __init__(self, inbox: Inbox, outbox: Outbox, version: str) -> None:
        self.inbox, self._outbox, self._version = inbox, outbox, version
        self._ids = itertools.count(1_000_000_000)  # clear of the SDK's; some servers take only numbers
        self._pending: dict[Any, tuple[str, Answer, OnProgress | None]] = {}
        self._closed = False
        inbox.intercept = self._take

    def send(self, method: str, params: Json, on_progress: OnProgress | None) -> Answer:
        request_id = next(self._ids)
        answer = Answer(self.inbox.lines, partial(self._give_up, request_id))
        self._pending[request_id] = (method, answer, on_progress)
        params = params | {"_meta": {"progressToken": request_id}} if on_progress else params
        self._outbox.put({"id": request_id, "method": method, "params": params})
        if self._closed:
            self.close()
        return answer

    def close(self) -> None:
        self._closed = True
        for request_id in list(self._pending):
            if pending := self._pending.pop(request_id, None):
                pending[1].settle(ConnectionClosedError(types.CONNECTION_CLOSED, "Connection closed"))

    def _give_up(self, request_id: int) -> bool:
        if self._pending.pop(request_id, None) is None:
            return False
        self._outbox.put({"method": "notifications/cancelled", "params": {"requestId": request_id}})
        return True

    def _take(self, message: Message) -> bool:
        if message.method == "notifications/progress" and message.id is None:
            with suppress(ValidationError, KeyError):
                said = types.ProgressNotificationParams.model_validate(message.params)
                on_progress = self._pending[coerce_request_id(said.progress_token)][2]
                _report(on_progress, said.progress, said.total, said.message)
            return True
        request_id = coerce_request_id(message.id) if type(message.id) is str else message.id  # as the SDK reads "7"
        if message.method is not None or (pending := self._pending.pop(request_id, None)) is None:
            return False
        method, answer, _ = pending
        try:
            if message.result is None:
                raise MCPError.from_error_data(message.error)
            forms.check_result(method, self._version, message.result)
            answer.settle(message.result)
        except (MCPError, ValidationError) as error:
            answer.settle(error)
        except (ValueError, RecursionError):  # it would end this thread, and no later answer would be read
            answer.settle(MCPError(types.PARSE_ERROR, "its answer nests too deeply"))
        return True


def _report(on_progress: OnProgress | None, done: float, total: float | None, message: str | None) -> None:
    try:
        if on_progress:
            on_progress(done, total, message)
    except Exception:  # noqa: BLE001  it runs on a thread that all of the server's calls need
        log.exception("A progress callback failed")
