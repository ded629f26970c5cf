"""Runs each `bench_NAME.py`, or those that are named, and writes their figures into docs/performance.md."""

from __future__ import annotations

import argparse
import importlib
import os
import tempfile
from pathlib import Path

from benchmarks import page


def main() -> None:
    names = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Any of {', '.join(names)}.")
    parser.add_argument("--dry-run", action="store_true", help="Only print the figures.")
    options = parser.parse_args()
    chosen = options.names or names
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no benchmark {min(unknown)}")
    print(page.HEADER)
    for name in chosen:
        # Not the system's temporary folder, which may be in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
            os.environ["TENURE_KEY_FILE"] = str(Path(folder, "key").absolute())
            results = []
            for result in importlib.import_module(f"benchmarks.bench_{name}").measure(Path(folder).absolute()):
                print(result, flush=True)
                results.append(result)
        if results and not options.dry_run:
            page.record(name, results)


if __name__ == "__main__":
    main()
