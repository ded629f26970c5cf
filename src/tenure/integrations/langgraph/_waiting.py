"""LangGraph saves in the background and in no fixed order, so some steps must wait for a checkpoint."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator

import tenure

_FIRST_PAUSE, _LONGEST_PAUSE = 0.0005, 0.05
_PATIENCE = 5.0
_PATIENCE_IF_NEEDED = 60.0


def until(saved: Callable[[], object], *, needed: bool = False) -> Iterator[float]:
    """The pauses to make, for `wait` or `await_`. If the checkpoint never comes and is `needed`, that is an error."""
    pause, deadline = _FIRST_PAUSE, time.monotonic() + (_PATIENCE_IF_NEEDED if needed else _PATIENCE)
    while not saved():
        if time.monotonic() > deadline:
            if needed:
                raise tenure.Unavailable("The checkpoint before this step wasn't saved, so it stopped. Run it again.")
            return
        yield pause
        pause = min(pause * 2, _LONGEST_PAUSE)


def wait(pauses: Iterator[float] | None) -> None:
    for pause in pauses or ():
        time.sleep(pause)


async def await_(pauses: Iterator[float] | None) -> None:
    """It pauses on the loop, since the save needs a worker thread too."""
    while pauses and (pause := await asyncio.to_thread(next, pauses, 0.0)):
        await asyncio.sleep(pause)
