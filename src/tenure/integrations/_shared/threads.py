"""Hands a short write to a thread, and waits for it, in about half the time that asyncio's executor takes.

A framework appends several messages in each turn, and beside a commit the executor's futures are a large share.
"""

from __future__ import annotations

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")

MOST_THREADS = 32  # writes that wait together share a commit


class Write(Generic[T]):
    """Starts `work` at once. A commit can't be called back, so awaiting it puts off a cancellation until it ends."""

    __slots__ = ("_context", "_error", "_loop", "_waiter", "_work", "result", "succeeded")

    result: T

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._context = contextvars.copy_context()
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = self._loop.create_future()
        self._error: BaseException | None = None
        self.succeeded = False
        _pool.start(self)

    async def outcome(self) -> T:
        cancellation = None
        while self._waiter is not None:
            try:
                await self._waiter
            except asyncio.CancelledError as error:
                cancellation = cancellation or error
                if self._waiter is not None:
                    self._waiter = self._loop.create_future()
        if failure := cancellation or self._error:
            raise failure
        return self.result

    def run(self) -> None:
        try:
            self.result, self.succeeded = self._context.run(self._work), True
        except BaseException as error:  # noqa: BLE001 - raised in the task that waits
            self._error = error
        del self._work, self._context  # they hold what was written, which may be erased next

    def report(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter is not None and not waiter.done():
            waiter.set_result(None)


class _Pool:
    """The thread that was used last is used next, as its caches are warm."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[Write[Any]]] = []
        self._backlog: deque[Write[Any]] = deque()
        self._threads = 0

    def start(self, write: Write[Any]) -> None:
        with self._lock:
            if not self._idle and self._threads < MOST_THREADS:
                inbox: SimpleQueue[Write[Any]] = SimpleQueue()
                threading.Thread(target=self._serve, args=(inbox,), name="tenure-write", daemon=True).start()
                self._threads += 1
                self._idle.append(inbox)
            if self._idle:
                self._idle.pop().put(write)
            else:
                self._backlog.append(write)

    def _serve(self, inbox: SimpleQueue[Write[Any]]) -> None:
        while True:
            write = inbox.get()
            write.run()
            with self._lock:
                if self._backlog:
                    inbox.put(self._backlog.popleft())
                else:
                    self._idle.append(inbox)
            write.report()
            del write  # an idle thread keeps no result


_pool = _Pool()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)
