"""The time of a whole process that imports Tenure or runs a command, against one that does nothing."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import tenure
from benchmarks.harness import Result, seconds, time_ratio


def process(*arguments: str) -> Callable[[], float]:
    cached = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *arguments]
    return lambda: seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=cached), 3)


def measure(folder: Path) -> Iterator[Result]:
    store, bare = str(folder / "tenure.db"), process("-c", "pass")
    tenure.init(store).close()
    yield time_ratio("`import tenure`, against `python -c pass`", process("-c", "import tenure"), bare, at_most=8)
    opening = process("-c", "import sys, tenure; tenure.open(sys.argv[1]).close()", store)
    yield time_ratio("`import tenure` and opening a store, against the same", opening, bare)
    status = process("-m", "tenure", "status", "--store", store)
    yield time_ratio("`tenure status`, against the same", status, bare, at_most=15)
