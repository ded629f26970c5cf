"""A governed call to a Python function, against one durable event."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import tenure
from benchmarks.harness import MANY_ROUNDS, PAYLOAD, ROUNDS, Result, seconds, time_ratio
from tenure.capabilities import Budget

EACH_ROUND = 600  # enough that each side pays its share of SQLite's checkpoints in each round


def echo(text: str) -> str:
    return text


def measure(folder: Path) -> Iterator[Result]:
    with tenure.init(folder / "calls.db") as system, system.boot("bench") as run:
        run.register(echo)
        run.register(echo, name="guarded", timeout=5, budgets=[Budget("day", calls=10**9)])
        s, keys = run.session(scope="s", actor="agent:model"), map(str, itertools.count())

        def against_an_event(work: str, call: Callable[[], object], **target: float) -> Result:
            return time_ratio(
                f"{work}, against one durable event",
                lambda: seconds(call, EACH_ROUND),
                lambda: seconds(lambda: s.record("note", PAYLOAD), EACH_ROUND),
                MANY_ROUNDS if target else ROUNDS,
                **target,
            )

        yield against_an_event("A Python call", lambda: s.call("echo", {"text": PAYLOAD}), at_most=3)
        yield against_an_event(
            "A call with a key, a budget and a timeout",
            lambda: s.call("guarded", {"text": PAYLOAD}, idempotency_key=next(keys)),
        )
