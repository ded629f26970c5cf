"""Runs each `bench_NAME.py`, or those that are named, and writes their figures into docs/performance.md."""

from __future__ import annotations

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks import page
from benchmarks.harness import measure


def main() -> None:
    names = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Any of {', '.join(names)}.")
    parser.add_argument("--dry-run", action="store_true", help="Only print the figures.")
    options = parser.parse_args()
    chosen = options.names or names
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no benchmark {min(unknown)}")
    print(page.HEADER, flush=True)
    for name in chosen:
        # Each in a new process, or one peer's imports would slow the next one's garbage collections.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results = process.submit(measure, name).result()
        if results and not options.dry_run:
            page.record(name, results)


if __name__ == "__main__":
    main()
