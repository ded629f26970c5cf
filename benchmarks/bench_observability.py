"""The fact track and the metrics must not grow with the ledger: the export's memory, and a report's time."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import tenure
from benchmarks.bench_scale import peak_memory
from benchmarks.bench_writes import QUOTE
from benchmarks.harness import PAYLOAD, Result, seconds, time_ratio
from tenure.observability import Metrics
from tenure.testing import Clock

SMALL, LARGE = 10_000, 1_000_000
DAYS = 10


def grown(path: Path, events: int) -> Path:
    """Runs of about 1,000 events, over ten days. Nearly every event gives a row, which is the export's worst case."""
    clock, chance, runs = Clock(), random.Random(0), events // 1000
    with tenure.init(path, clock=clock) as system:
        for number in range(runs):
            with system.boot("bench") as run, run.session(scope=f"user-{number % 100}") as s:
                run.register(lambda: PAYLOAD, name="search", read_only=True)
                for _ in range(10):
                    call = s.begin_call("search")
                    clock.advance(seconds=chance.lognormvariate(-2, 1))
                    call.finish(PAYLOAD)
                with s.batch():
                    for index in range(100):
                        s.remember(f"key.{number}.{index}", PAYLOAD, provenance=QUOTE)
                    for index in range(665):
                        s.usage(f"model-{index % 3}", input_tokens=900, latency=chance.lognormvariate(0, 1))
            clock.advance(days=DAYS / runs)
    return path


def report_after_a_write(session: tenure.Session, metrics: Metrics) -> float:
    session.usage("model-0", input_tokens=900, latency=1)
    return seconds(lambda: metrics.refresh() and metrics.report())


def measure(folder: Path) -> Iterator[Result]:
    small, large = grown(folder / "small.db", SMALL), grown(folder / "large.db", LARGE)
    track = str(folder / "track.jsonl")
    for label, command in (
        ("observability export", ("observability", "export", track)),
        ("metrics", ("metrics",)),
        ("metrics --track", ("metrics", "--track", track)),
    ):
        measured = peak_memory(large, *command)
        yield replace(measured, work=f"Peak MB of `tenure {label}` at {LARGE:,} events")
    with tenure.open(small) as few, tenure.open(large) as many:
        little, big = ((each.boot("bench").session(scope="bench"), Metrics(each)) for each in (few, many))
        yield time_ratio(
            f"Refresh and report the metrics after a write, at {LARGE:,} events against {SMALL:,}",
            lambda: report_after_a_write(*big),
            lambda: report_after_a_write(*little),
            at_most=2,
        )
