"""A client's tool calls, taken from the pipe to a worker and back, past the SDK's event loop and at half its cost.

It takes only a call that is like one which the SDK has accepted. All else, and each error of form, is left to the SDK.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeAlias

import mcp_types as types
from mcp.shared.dispatcher import as_request_id
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp_types.methods import serialize_server_result, validate_client_request
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from tenure.gateway.config import log
from tenure.gateway.listing import RESERVED_META, Json
from tenure.gateway.pipes import Outbox
from tenure.gateway.watch import Watch

# From the parameters, the protocol revision and a watch. `None` if the tool isn't known just now.
StartCall: TypeAlias = Callable[[Mapping[str, Any], str, Watch], Future[Json] | None]

_METHOD = "tools/call"


class Express:
    def __init__(self, outbox: Outbox, start: StartCall, server_info: Json) -> None:
        self._outbox, self._start, self._server_info = outbox, start, server_info
        self._accepted: tuple[str, Json] | None = None
        self._under_way: dict[object, Watch] = {}

    def learn(self, version: str, params: Mapping[str, Any]) -> None:
        """The SDK has accepted a call with these parameters."""
        self._accepted = (version, _envelope(params))

    def watch_for(self, params: Mapping[str, Any] | None) -> Watch:
        """One that passes progress on to the client, if its request asked for that."""
        token = progress_token_from_params(params)
        return Watch(None if token is None else partial(self._report, token))

    def close(self) -> None:
        self._accepted = None
        for watch in list(self._under_way.values()):
            watch.cancel()

    def take(self, message: types.JSONRPCMessage) -> bool:
        if isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
            if watch := self._under_way.get(as_request_id((message.params or {}).get("requestId"))):
                watch.cancel()
            return watch is not None
        accepted = self._accepted
        if accepted is None or not isinstance(message, types.JSONRPCRequest) or message.method != _METHOD:
            return False
        (version, envelope), params = accepted, message.params or {}
        try:
            validate_client_request(_METHOD, version, params)
        except ValidationError:
            return False
        watch = self.watch_for(params)
        if _envelope(params) != envelope or (result := self._start(params, version, watch)) is None:
            return False
        self._under_way[message.id] = watch
        result.add_done_callback(partial(self._answer, message.id, version, watch))
        return True

    def _report(self, token: int | str, done: float, total: float | None, message: str | None) -> None:
        said = {"progressToken": token, "progress": done, "total": total, "message": message}
        params = {name: field for name, field in said.items() if field is not None}
        self._outbox.put({"method": "notifications/progress", "params": params})

    def _answer(self, request_id: int | str, version: str, watch: Watch, outcome: Future[Json]) -> None:
        self._under_way.pop(request_id, None)
        if watch.cancelled or outcome.cancelled():
            return
        try:
            result = serialize_server_result(_METHOD, version, outcome.result())
            if version in MODERN_PROTOCOL_VERSIONS:
                result["_meta"] = result.get("_meta", {}) | {types.SERVER_INFO_META_KEY: self._server_info}
            self._outbox.put({"id": request_id, "result": result})
        except Exception:  # noqa: BLE001  the client must get an answer, whatever went wrong
            log.exception("A call could not be answered")
            message = "The gateway can't pass the result on. `tenure calls list` shows how the call ended."
            self._outbox.put({"id": request_id, "error": {"code": types.INTERNAL_ERROR, "message": message}})


def _envelope(params: Mapping[str, Any]) -> Json:
    return {name: field for name, field in (params.get("_meta") or {}).items() if name.startswith(RESERVED_META)}
