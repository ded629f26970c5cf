"""A dispatched task against one durable event, and a dispatcher's start against the length of its history."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import tenure
from benchmarks.harness import PAYLOAD, Result, seconds, time_ratio
from tenure.agents import Dispatcher, Turn


def echo(turn: Turn) -> object:
    return turn.input


def measure(folder: Path) -> Iterator[Result]:
    with tenure.init(folder / "agents.db") as system, system.boot("bench") as run:
        team, s = Dispatcher(run, "busy"), run.session(scope="s")
        team.enrol(echo)

        def one_task() -> None:
            team.submit(echo, PAYLOAD)
            team.step()

        yield time_ratio(
            "A task, submitted and done, against one durable event",
            lambda: seconds(one_task, 100),
            lambda: seconds(lambda: s.record("note", PAYLOAD), 100),
        )
        yield time_ratio(
            "A dispatcher's start after 1,000 tasks, against one after none",
            lambda: seconds(lambda: Dispatcher(run, "busy").close(), 10),
            lambda: seconds(lambda: Dispatcher(run, "idle").close(), 10),
        )
