"""Shutting open runs down when the process ends in a way that can be seen coming."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from tenure.errors import TenureError

_GRACE_SECONDS = 5.0

_open: dict[Callable[[str], None], None] = {}
_hooked_pid: int | None = None
_closer: threading.Thread | None = None


def exit_reason_of(error: BaseException | None) -> str:
    if error is None or (isinstance(error, SystemExit) and error.code in (0, None)):
        return "normal"
    return f"signal:{signal.SIGINT.value}" if isinstance(error, KeyboardInterrupt) else "exception"


def watch(shut_down: Callable[[str], None]) -> None:
    global _hooked_pid
    _open[shut_down] = None
    if _hooked_pid != os.getpid():
        _hooked_pid = os.getpid()
        atexit.register(_at_exit)
        if "multiprocessing.util" in sys.modules:  # its children leave by os._exit, which skips atexit
            sys.modules["multiprocessing.util"].Finalize(None, _at_exit, exitpriority=0)
    # A host that handles SIGTERM itself keeps its handler, and closes its runs itself.
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_sigterm)


def forget(shut_down: Callable[[str], None]) -> None:
    _open.pop(shut_down, None)
    on_main = threading.current_thread() is threading.main_thread()
    if not _open and on_main and signal.getsignal(signal.SIGTERM) is _on_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def halt_if_terminating() -> None:
    """Called after each commit, so that the application doesn't run on into a run that a signal ended."""
    if _closer is not None and threading.current_thread() is not _closer:
        _closer.join()


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    global _closer
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _closer = threading.Thread(target=_terminate, name="tenure-sigterm")
    _closer.start()
    # A handler interrupts the main thread. If that is inside Tenure it may hold a lock, so it has to go on.
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith(("tenure.journal.writer", "tenure.storage.")):
            return
        frame = frame.f_back
    _closer.join()


def _terminate() -> None:
    deadline = threading.Timer(_GRACE_SECONDS, os.kill, (os.getpid(), signal.SIGTERM))
    deadline.start()
    _shut_all_down(f"signal:{signal.SIGTERM.value}")
    os.kill(os.getpid(), signal.SIGTERM)
    deadline.join()  # a container's first process isn't ended by the default action
    os._exit(128 + signal.SIGTERM)


def _at_exit() -> None:
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    _shut_all_down("atexit" if uncaught is None else exit_reason_of(uncaught))


def _shut_all_down(exit_reason: str) -> None:
    for shut_down in list(_open):
        with suppress(TenureError):  # then the run is found dead, which is the truth
            shut_down(exit_reason)


def _leave_runs_to_parent() -> None:
    _open.clear()
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_runs_to_parent)
