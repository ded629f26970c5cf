"""Connections shared between threads, and kept out of forked children."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from tenure.errors import Invalid, Unavailable

_FORK_WAIT_SECONDS = 5.0


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


class Pool(Generic[C]):
    """The last connection returned is the first one lent, so a lone thread keeps one warm cache."""

    def __init__(
        self, connect: Callable[[], C], label: str, *, size: int, timeout: float, reusable: Callable[[C], bool]
    ) -> None:
        self._reusable = reusable
        self.label = label
        self._connect = connect
        self._size = size
        self._timeout = timeout
        self._idle: list[C] = []
        self._lent = 0
        self._waiting = 0
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._forking = False
        self._refusal: str | None = None
        _pools.add(self)

    def take(self) -> C:
        with self._lock:
            if self._forking or self._lent >= self._size:
                self._wait(lambda: not self._forking and self._lent < self._size, self._timeout)
                if self._lent >= self._size:
                    raise Unavailable(f"All {self._size} connections to {self.label} stayed busy. Try again.")
            self.check_usable()
            self._lent += 1
            if self._idle:
                return self._idle.pop()
        try:
            return self._connect()
        except BaseException:
            self.give_back(None)
            raise

    def give_back(self, connection: C | None) -> None:
        """`None` stands for a connection that was closed because it broke."""
        if connection is not None and not self._reusable(connection):
            connection.close()
            connection = None
        with self._lock:
            self._lent -= 1
            if connection is not None:
                self._idle.append(connection)
            if self._refusal is _CLOSED:
                self._close_idle()
            if self._waiting:
                self._changed.notify_all()

    def check_usable(self) -> None:
        if self._refusal:
            raise Invalid(self._refusal, code="closed" if self._refusal is _CLOSED else "forked")

    def drop_idle(self) -> None:
        with self._lock:
            self._close_idle()

    def close(self) -> None:
        with self._lock:
            self._refusal = self._refusal or _CLOSED
            self._close_idle()

    def _wait(self, ready: Callable[[], bool], seconds: float) -> None:
        self._waiting += 1
        try:
            self._changed.wait_for(ready, seconds)
        finally:
            self._waiting -= 1

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _before_fork(self, deadline: float) -> None:
        # A child that inherits an open SQLite connection believes that it holds the parent's file locks,
        # and so would not take its own. Closing first is the only safe course; the parent reconnects.
        with self._lock:
            self._forking = True
            self._wait(lambda: self._lent == 0, deadline - time.monotonic())
            self._close_idle()  # law: DU-07

    def _after_fork_in_parent(self) -> None:
        with self._lock:
            self._forking = False
            self._changed.notify_all()

    def _after_fork_in_child(self) -> None:
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        if self._lent:
            open_at_fork.add(self.label)
        self._forking, self._lent = False, 0
        self._refusal = _FORKED  # law: ID-04


_CLOSED = "This system is closed. Open it again with tenure.open()."
_FORKED = (
    "This handle was inherited through fork, and its connections and runs belong to the parent process. "
    "Call tenure.open() in the child, or use tenure.attach(), which does so by itself."
)

# The stores that were in use in the parent at the moment when this process was forked.
open_at_fork: set[str] = set()

_pools: weakref.WeakSet[Pool] = weakref.WeakSet()  # type: ignore[type-arg]


def _before_fork() -> None:
    deadline = time.monotonic() + _FORK_WAIT_SECONDS
    for pool in list(_pools):
        pool._before_fork(deadline)


def _after_fork_in_parent() -> None:
    for pool in list(_pools):
        pool._after_fork_in_parent()


def _after_fork_in_child() -> None:
    for pool in list(_pools):
        pool._after_fork_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
