"""What must not grow with the ledger: the time of everyday work, and the memory to verify and export."""

from __future__ import annotations

import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import psutil

import tenure
from benchmarks.bench_writes import QUOTE, message
from benchmarks.harness import PAYLOAD, Result, seconds, time_ratio


def grown(path: Path, events: int) -> Path:
    """Runs of 1,000 events each: mostly messages, with ten facts."""
    with tenure.init(path) as system:
        for number in range(events // 1000):
            with (
                system.boot("bench") as run,
                run.session(f"session-{number}", scope=f"user-{number % 100}") as s,
                s.batch(),
            ):
                for index in range(10):
                    s.remember(f"key.{number}.{index}", PAYLOAD, provenance=QUOTE)
                for _ in range(965):
                    message(s)
    return path


def boot(path: Path) -> None:
    with tenure.open(path) as system:
        system.boot("bench")


def peak_memory(store: Path, *command: str) -> Result:
    started, peak = time.perf_counter(), 0
    with psutil.Popen([sys.executable, "-m", "tenure", "--store", store, *command], stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.02)
    if child.returncode:
        raise RuntimeError(f"tenure {command[0]} failed")
    detail = f"{time.perf_counter() - started:.0f} s; resident memory, sampled every 20 ms"
    return Result(f"Peak MB of `tenure {command[0]}` at 1,000,000 events", peak / 1e6, detail, at_most=200)


def read_and_hash(path: Path) -> None:
    with closing(sqlite3.connect(path)) as raw:
        for envelope, body in raw.execute("SELECT envelope, body FROM events ORDER BY position"):
            sha256(envelope).digest(), sha256(body).digest()


def everyday_work(system: tenure.System) -> dict[str, Callable[[], object]]:
    """Goes round 10 sessions from all over the ledger. `Append` comes last, so that what the others read is old."""
    count = system.status().events // 1000
    numbers = [count * tenth // 10 for tenth in range(10)]
    run, decisions = system.boot("measure"), []
    sessions = [run.session(f"session-{number}", scope=f"user-{number % 100}") for number in numbers]
    keys = [f"key.{number}.0" for number in numbers]
    for s, key in zip(sessions, keys, strict=True):
        decisions.append(s.decide("Order", based_on=[s.memory.get(key)]))
    return {
        "Get a fact": lambda: [s.memory.get(key) for s, key in zip(sessions, keys, strict=True)],
        "A session's last 50 events": lambda: [s.events(last=50) for s in sessions],
        "Why": lambda: [system.why(decision) for decision in decisions],
        "Append": lambda: [message(s) for s in sessions],
    }


def growth(folder: Path, events: int) -> Iterator[Result]:
    small, large = grown(folder / "small.db", 10_000), grown(folder / "large.db", events)
    sizes = f"at {events:,} events, against 10,000"
    yield time_ratio(
        f"Open, boot and shut down {sizes}",
        lambda: seconds(lambda: boot(large), 10),
        lambda: seconds(lambda: boot(small), 10),
        at_most=2,
    )
    with tenure.open(large) as large_system, tenure.open(small) as small_system:
        at_large, at_small = everyday_work(large_system), everyday_work(small_system)
        for work in at_large:
            sides = (lambda ten=side[work]: seconds(ten, 20) / 10 for side in (at_large, at_small))
            yield time_ratio(f"{work} {sizes}", *sides, at_most=2)
    large.unlink()


def verification(folder: Path) -> Iterator[Result]:
    store = grown(folder / "verified.db", 200_000)
    with tenure.open(store, readonly=True) as system:
        if not system.verify().ok:
            raise RuntimeError("The store doesn't verify, so the time of that means nothing.")
        yield time_ratio(
            "Verify 200,000 events, against reading and hashing their rows in Python",
            lambda: seconds(system.verify),
            lambda: seconds(lambda: read_and_hash(store)),
            at_most=4,
        )
    store = grown(folder / "million.db", 1_000_000)
    yield peak_memory(store, "verify")
    yield peak_memory(store, "export")


def measure(folder: Path) -> Iterator[Result]:
    yield from verification(folder)
    yield from growth(folder, 10_000_000)
