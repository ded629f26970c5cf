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
            if self._ended:
                return False
            deadline = None if seconds is None else time.monotonic() + seconds
            alarm.mute()
            try:
                while not done():
                    if self._ended or not alarm.readable_by(deadline):
                        return False
                    self._read()
                return True
            finally:
                alarm.arm()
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
                        self._read()
        finally:
            with self._turn:
                self._ended = True
                self._pipe.close()
                if alarm:
                    alarm.close()

    def _read(self) -> None:
        try:
            chunk = os.read(self._descriptor, _CHUNK_BYTES)
        except OSError:
            chunk = b""
        *lines, rest = chunk.split(b"\n") if chunk else (b"", b"")
        if len(self._unfinished) + len(lines[0] if lines else rest) > MAX_LINE_BYTES:
            self._end(f"it sent a message of more than {MAX_LINE_BYTES >> 20} MiB")
            return
        if lines and self._unfinished:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
        self._unfinished += rest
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

    def mute(self) -> None:
        self._epoll.modify(self._descriptor, 0)

    def arm(self) -> None:
        self._epoll.modify(self._descriptor, select.EPOLLIN)

    def readable(self) -> bool:
        return bool(self._poll.poll(0))

    def readable_by(self, deadline: float | None) -> bool:
        if deadline is None:
            return bool(self._poll.poll())
        left = deadline - time.monotonic()
        return left > 0 and bool(self._poll.poll(left * 1000))

    def close(self) -> None:
        self._epoll.close()
