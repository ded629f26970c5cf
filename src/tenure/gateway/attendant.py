"""A thread that waits on the client's pipe, and itself runs a call that it reads there. No other has to be woken."""

from __future__ import annotations

import threading
from collections.abc import Callable

from tenure.gateway.channels import reads_its_answers
from tenure.gateway.lines import Lines


class Attendant:
    """While it runs a call, the pipe is read as usual, and further calls go to the workers."""

    def __init__(self) -> None:
        self._thread_id: int | None = None
        self._next: list[Callable[[], object]] = []
        self._busy = threading.Lock()
        self._dismissed = False

    def start(self, lines: Lines) -> None:
        threading.Thread(target=self._attend, args=(lines,), name="tenure-call", daemon=True).start()

    def takes(self, call: Callable[[], object]) -> bool:
        """For whichever thread has just read the call."""
        if threading.get_ident() != self._thread_id or self._next:
            return False
        self._next.append(call)
        return True

    def dismiss(self) -> None:
        """Waits for the call that it is running."""
        with self._busy:
            self._dismissed = True

    def _attend(self, lines: Lines) -> None:
        self._thread_id = threading.get_ident()
        reads_its_answers.set(True)
        while lines.read_until(self._next.__len__):
            with self._busy:
                if self._dismissed:
                    break
                self._next.pop()()
