"""A client's tool calls, taken from the pipe to the bus and back, past the SDK's event loop and at half its cost.

It takes only a call that is like one which the SDK has accepted. All else, and each error of form, is left to the SDK.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import mcp_types as types
from mcp.shared.dispatcher import as_request_id, coerce_request_id
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp_types import methods
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from tenure.gateway import forms
from tenure.gateway.attendant import Attendant
from tenure.gateway.config import log
from tenure.gateway.listing import RESERVED_META, Json
from tenure.gateway.pipes import Inbox, Message, Outbox
from tenure.gateway.watch import Watch

# A tool's result, from the request's parameters, the protocol revision and a watch.
Call: TypeAlias = Callable[[Mapping[str, Any], str, Watch], Json]
# A tool by its name, with the threads that run it. `None` if it isn't known just now.
FindTool: TypeAlias = Callable[[str], tuple[Executor, Call] | None]


class Express:
    def __init__(self, outbox: Outbox, find: FindTool, server_info: Json) -> None:
        self._outbox, self._find, self._server_info = outbox, find, server_info
        self._attendant = Attendant()
        self._accepted: tuple[str, Json] | None = None
        self._under_way: dict[Watch, int | str] = {}  # not by id, which a client may use twice

    def open(self, inbox: Inbox) -> None:
        inbox.intercept = self._take
        self._attendant.start(inbox.lines)

    def learn(self, version: str, params: Mapping[str, Any]) -> None:
        """The SDK has accepted a call with these parameters."""
        self._accepted = (version, _envelope(params))

    def watch_for(self, params: Mapping[str, Any] | None) -> Watch:
        """One that passes progress on to the client, if its request asked for that."""
        token = progress_token_from_params(params)
        return Watch(None if token is None else partial(self._report, token))

    def close(self) -> None:
        self._accepted = None
        for watch in list(self._under_way):
            watch.cancel()
        self._attendant.dismiss()

    def _take(self, message: Message) -> bool:
        params, accepted = message.params or {}, self._accepted
        if message.id is None:
            return message.method == "notifications/cancelled" and self._cancel(as_request_id(params.get("requestId")))
        if accepted is None or message.method != forms.CALL:
            return False
        version, envelope = accepted
        plain = forms.is_plain_call(params, envelope)
        if not (plain or _is_call(version, params, envelope)) or (found := self._find(params["name"])) is None:
            return False
        workers, call = found
        watch = Watch() if plain else self.watch_for(params)
        self._under_way[watch] = message.id
        answer = partial(self._answer, message.id, call, params, version, watch)
        if not self._attendant.takes(answer):
            with suppress(RuntimeError):  # the gateway is stopping
                workers.submit(answer)
        return True

    def _cancel(self, request_id: int | str | None) -> bool:
        """As for the SDK, "7" and 7 are one id."""
        wanted = None if request_id is None else coerce_request_id(request_id)
        watches = [watch for watch, its_id in self._under_way.copy().items() if coerce_request_id(its_id) == wanted]
        for watch in watches:
            watch.cancel()
        return bool(watches)

    def _report(self, token: int | str, done: float, total: float | None, message: str | None) -> None:
        said = {"progressToken": token, "progress": done, "total": total, "message": message}
        params = {name: field for name, field in said.items() if field is not None}
        self._outbox.put({"method": "notifications/progress", "params": params})

    def _answer(self, request_id: int | str, call: Call, params: Json, version: str, watch: Watch) -> None:
        try:
            result = forms.result_for(version, call(params, version, watch))
            if version in MODERN_PROTOCOL_VERSIONS:
                result["_meta"] = result.get("_meta", {}) | {types.SERVER_INFO_META_KEY: self._server_info}
            if not watch.cancelled:
                self._outbox.put({"id": request_id, "result": result})
        except Exception:  # noqa: BLE001  the client must get an answer, whatever went wrong
            log.exception("A call could not be answered")
            message = "The gateway can't pass the result on. `tenure calls list` shows how the call ended."
            self._outbox.put({"id": request_id, "error": {"code": types.INTERNAL_ERROR, "message": message}})
        finally:
            del self._under_way[watch]


def _is_call(version: str, params: Json, envelope: Json) -> bool:
    try:
        methods.validate_client_request(forms.CALL, version, params)
    except ValidationError:
        return False
    return _envelope(params) == envelope


def _envelope(params: Mapping[str, Any]) -> Json:
    return {name: field for name, field in (params.get("_meta") or {}).items() if name.startswith(RESERVED_META)}
