"""The two ways in which a calling thread's request reaches a server. Cancelling the future tells the server to stop."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any

import mcp_types as types
from mcp import ClientSession, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types.methods import validate_server_result
from pydantic import RootModel, ValidationError

from tenure.gateway.config import log
from tenure.gateway.listing import Json
from tenure.gateway.pipes import Inbox, Outbox
from tenure.gateway.watch import OnProgress

_Plain = RootModel[Json]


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


class PipeChannel:
    """Straight to a child's pipes, once the SDK has shaken hands. The event loop would double the cost of a call."""

    def __init__(self, inbox: Inbox, outbox: Outbox, version: str) -> None:
        self.inbox, self._outbox, self._version = inbox, outbox, version
        self._ids = itertools.count(1_000_000_000)  # clear of the SDK's; some servers take only numbers
        self._pending: dict[Any, tuple[str, Future[Json], OnProgress | None]] = {}
        self._closed = False
        inbox.intercept = self._take

    def send(self, method: str, params: Json, on_progress: OnProgress | None) -> Future[Json]:
        request_id, answer = next(self._ids), Future[Json]()
        self._pending[request_id] = (method, answer, on_progress)
        answer.add_done_callback(partial(self._forget, request_id))
        params = params | {"_meta": {"progressToken": request_id}} if on_progress else params
        self._outbox.put({"id": request_id, "method": method, "params": params})
        if self._closed:
            self.close()
        return answer

    def close(self) -> None:
        self._closed = True
        for _, answer, _ in list(self._pending.values()):
            with suppress(InvalidStateError):
                answer.set_exception(ConnectionClosedError(types.CONNECTION_CLOSED, "Connection closed"))

    def _forget(self, request_id: int, answer: Future[Json]) -> None:
        del self._pending[request_id]
        if answer.cancelled():
            self._outbox.put({"method": "notifications/cancelled", "params": {"requestId": request_id}})

    def _take(self, message: types.JSONRPCMessage) -> bool:
        if isinstance(message, types.JSONRPCNotification) and message.method == "notifications/progress":
            with suppress(ValidationError, KeyError):
                said = types.ProgressNotificationParams.model_validate(message.params)
                _report(self._pending[said.progress_token][2], said.progress, said.total, said.message)
            return True
        if not isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            return False
        if (pending := self._pending.get(message.id)) is None:
            return False
        method, answer, _ = pending
        with suppress(InvalidStateError):  # it was cancelled just now
            try:
                if isinstance(message, types.JSONRPCError):
                    raise MCPError.from_jsonrpc_error(message)
                validate_server_result(method, self._version, message.result)
                answer.set_result(message.result)
            except (MCPError, ValidationError) as error:
                answer.set_exception(error)
        return True


def _report(on_progress: OnProgress | None, done: float, total: float | None, message: str | None) -> None:
    try:
        if on_progress:
            on_progress(done, total, message)
    except Exception:  # noqa: BLE001  it runs on a thread that all of the server's calls need
        log.exception("A progress callback failed")
