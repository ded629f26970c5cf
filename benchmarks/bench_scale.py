"""What must not grow with the ledger: the time to boot, and the memory to verify and export."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

import tenure
from benchmarks.bench_writes import QUOTE, message
from benchmarks.harness import PAYLOAD, Result, seconds, time_ratio


def grown(path: Path, events: int) -> Path:
    """Runs of 1,000 events each: mostly messages, with ten facts."""
    with tenure.init(path) as system:
        for number in range(events // 1000):
            with system.boot("bench") as run, run.session(scope=f"user-{number % 100}") as s, s.batch():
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


def measure(folder: Path) -> Iterator[Result]:
    small, large = grown(folder / "small.db", 1000), grown(folder / "large.db", 1_000_000)
    yield time_ratio(
        "Open, boot and shut down at 1,000,000 events, against 1,000",
        lambda: seconds(lambda: boot(large), 10),
        lambda: seconds(lambda: boot(small), 10),
        at_most=2,
    )
    yield peak_memory(large, "verify")
    yield peak_memory(large, "export")
