"""Verifying the store in the background: all of it when asked, and from then on whatever is added."""

from __future__ import annotations

import threading
import time

import tenure
from tenure.web.background import Pace
from tenure.web.shapes import Finding, Verification

_FOLLOW_SECONDS = 30


class Verifier:
    def __init__(self, run: tenure.Run, pace: Pace) -> None:
        self._run = run
        self._pace = pace
        self._lock = threading.RLock()
        self._wanted = False
        self._good: tenure.Checkpoint | None = None  # the ledger as it last verified, which it must go on from
        self._due = 0.0
        self.state = Verification()

    def ask(self) -> Verification:
        """While a full check is wanted or under way, asking again starts no other."""
        with self._lock:
            if not self._wanted:
                self._wanted = True
                self._update(running=True, progress=0.0)
            return self.state

    def step(self) -> None:
        if self._wanted:
            self._verify(whole=True)
        elif self.state.ok and time.monotonic() >= self._due:
            self._verify(whole=False)

    def _verify(self, *, whole: bool) -> None:
        def progress(done: int, total: int) -> None:
            if whole:
                self._update(progress=done / total)
            self._pace.give_way()

        system = self._run.system
        try:
            head = system.checkpoint()
        except tenure.Corrupt:  # the check itself says where
            head = None
        report = system.verify(self._good, resume=not whole, progress=progress)
        self._good = head if report.ok else self._good
        self._due = time.monotonic() + _FOLLOW_SECONDS
        findings, now = [Finding.model_validate(each) for each in report.findings], system.now
        with self._lock:
            self._update(ok=report.ok, size=report.size, findings=findings, checked_at=now)
            if whole:
                self._wanted = False
                self._update(running=False, progress=None, fully_checked_at=now)

    def _update(self, **changes: object) -> None:
        with self._lock:
            self.state = self.state.model_copy(update=changes)
