"""Reads a pipe's lines. A thread stands by for them, and one that is waiting for a line anyway may take its place.

That saves waking a second thread for each message, which costs more than reading it. It needs `epoll`, in which the
thread that stands by can be relieved as it sleeps. Without that, it reads everything.
"""

from __future__ import annotations

import os
import select
import threading
import time
from collections.abc import Callable
from typing import IO

MAX_LINE_BYTES = 64 * 1024 * 1024

_CHUNK_BYTES = 64 * 1024


class Lines:
    """Owns `pipe`. `on_line` gets one line at a time, in order. Then `on_end` gets the fault that ended them, or ""."""

    def __init__(self, pipe: IO[bytes], on_line: Callable[[bytes], object], on_end: Callable[[str], object]) -> None:
        self._pipe, self._on_line, self._on_end = pipe, on_line, on_end
        self._descriptor = pipe.fileno()
        self._turn = threading.Lock()  # whoever holds it reads
        self._unfinished = bytearray()
        self._ended = False
        self._alarm = _Alarm.on(self._descriptor)

    def start(self) -> None:
        threading.Thread(target=self._stand_by, name="tenure-mcp-read", daemon=True).start()

    def read_until(self, done: Callable[[], object], seconds: float | None = None) -> bool:
        """Reads on this thread, and returns whether `done` came true.

        With `seconds` it gives up after that long, and at once if another thread is reading.
        """
        alarm = self._alarm
        if alarm is None or not self._turn.acquire(blocking=seconds is None):
            return False
        try:
            deadline = None if seconds is None else time.monotonic() + seconds
            while not done():
                if self._ended or (chunk := alarm.read_muted(deadline)) is None:
                    return False
                self._take(chunk)
            return True
        finally:
            self._turn.release()

    def _stand_by(self) -> None:
        alarm = self._alarm
        try:
            while not self._ended:
                if alarm:
                    alarm.wait()
                with self._turn:
                    if not self._ended and (alarm is None or alarm.readable()):  # another may have read it meanwhile
                        self._take(_read(self._descriptor))
        finally:
            with self._turn:
                self._ended = True
                self._pipe.close()
                if alarm:
                    alarm.close()

    def _take(self, chunk: bytes) -> None:
        lines, unfinished = (chunk or b"\n").split(b"\n"), self._unfinished
        if len(unfinished) + len(lines[0]) > MAX_LINE_BYTES:
            self._end(f"it sent a message of more than {MAX_LINE_BYTES >> 20} MiB")
            return
        rest = lines.pop()
        if unfinished and lines:
            lines[0] = bytes(unfinished) + lines[0]
            unfinished.clear()
        unfinished += rest
        for line in lines:
            if line:
                self._on_line(line)
        if not chunk:
            self._end("")

    def _end(self, fault: str) -> None:
        self._ended = True
        self._unfinished.clear()
        self._on_end(fault)


class _Alarm:
    """Wakes the thread that stands by when there is something to read, unless it is muted."""

    @staticmethod
    def on(descriptor: int) -> _Alarm | None:
        try:
            return _Alarm(descriptor) if hasattr(select, "epoll") else None
        except OSError:  # a file, which is always readable
            return None

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._epoll, self._poll = select.epoll(), select.poll()
        self._epoll.register(descriptor, select.EPOLLIN)
        self._poll.register(descriptor, select.POLLIN)

    def wait(self) -> None:
        self._epoll.poll(maxevents=1)

    def readable(self) -> bool:
        return bool(self._poll.poll(0))

    def read_muted(self, deadline: float | None) -> bytes | None:
        """`None` if nothing came in time."""
        milliseconds = None if deadline is None else (deadline - time.monotonic()) * 1000
        if milliseconds is not None and milliseconds <= 0:
            return None
        self._epoll.modify(self._descriptor, 0)
        try:
            return _read(self._descriptor) if self._poll.poll(milliseconds) else None
        finally:
            self._epoll.modify(self._descriptor, select.EPOLLIN)

    def close(self) -> None:
        self._epoll.close()


def _read(descriptor: int) -> bytes:
    while True:
        try:
            return os.read(descriptor, _CHUNK_BYTES)
        except BlockingIOError:  # a client may hand over its pipe in non-blocking mode
            select.select([descriptor], [], [])
        except OSError:
            return b""
