"""Serving on stdin and stdout."""

from __future__ import annotations

import sys
import threading
from concurrent.futures import Future
from typing import Any

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

_GRACE_SECONDS = 5


def serve(server: Server[Any]) -> None:
    """Returns at the end of stdin, or when the client stops reading."""
    ended: Future[None] = Future()

    def run() -> None:
        try:
            try:
                anyio.run(_serve, server)
            except* BrokenPipeError:
                _hush_the_last_flush()
        except BaseException as error:  # noqa: BLE001  (the caller's thread raises it)
            ended.set_exception(error)
        else:
            ended.set_result(None)

    # A read of stdin can't be cancelled, so a loop on this thread would sit out Ctrl-C until the next line came.
    thread = threading.Thread(target=run, name="tenure-mcp", daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.5)  # on Windows, a wait with no timeout is deaf to Ctrl-C
    ended.result()


def _hush_the_last_flush() -> None:
    """From 3.13 on, Python complains as it collects the SDK's file, which still holds the unsent answer."""
    report = sys.unraisablehook
    sys.unraisablehook = lambda fault: None if fault.exc_type is BrokenPipeError else report(fault)


async def _serve(server: Server[Any]) -> None:
    """The SDK drops unanswered calls at the end of its input, so that end is held back until they are answered."""
    unanswered: set[object] = set()
    to_server, requests = anyio.create_memory_object_stream[SessionMessage | Exception]()
    replies, from_server = anyio.create_memory_object_stream[SessionMessage]()

    async with stdio_server() as (stdin, stdout), anyio.create_task_group() as tasks:

        async def carry_in() -> None:
            async with to_server:
                async for item in stdin:
                    if isinstance(item, SessionMessage) and isinstance(item.message, types.JSONRPCRequest):
                        unanswered.add(item.message.id)
                    elif isinstance(item, SessionMessage) and isinstance(item.message, types.JSONRPCNotification):
                        unanswered.discard(_cancelled_by(item.message))
                    await to_server.send(item)
                with anyio.move_on_after(_GRACE_SECONDS):
                    while unanswered:
                        await anyio.sleep(0.01)

        async def carry_out() -> None:
            async with stdout, from_server:
                async for item in from_server:
                    await stdout.send(item)
                    if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
                        unanswered.discard(item.message.id)

        tasks.start_soon(carry_in)
        tasks.start_soon(carry_out)
        await server.run(requests, replies, server.create_initialization_options())


def _cancelled_by(notice: types.JSONRPCNotification) -> str | int | None:
    request = (notice.params or {}).get("requestId")
    return request if notice.method == "notifications/cancelled" and isinstance(request, str | int) else None
