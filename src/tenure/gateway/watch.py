"""Progress and cancellation. They travel beside a call, since the bus hands a provider only its arguments."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self, TypeAlias

OnProgress: TypeAlias = Callable[[float, float | None, str | None], object]

watching: ContextVar[Watch | None] = ContextVar("tenure_gateway_watch", default=None)


class Watch:
    """Follows the calls to MCP servers that are made inside its `with` block.

    `on_progress(done, total, message)` runs on a thread that other calls need, so it must not block.
    """

    def __init__(self, on_progress: OnProgress | None = None) -> None:
        self.on_progress = on_progress
        self.cancelled = False
        self.interrupts: set[Callable[[], object]] = set()

    def cancel(self) -> None:
        """Tells the server to stop, from any thread. A call that was already sent ends as `unknown`."""
        self.cancelled = True
        for interrupt in tuple(self.interrupts):
            interrupt()

    def __enter__(self) -> Self:
        self._token = watching.set(self)
        return self

    def __exit__(self, *error: Any) -> None:
        watching.reset(self._token)
