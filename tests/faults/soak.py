"""The long form of the drills: `make soak`."""

import argparse
import sys
from contextlib import nullcontext

from tenure.drill.runner import run_drill
from tests.support import postgres


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--scale", type=float, default=1.0, help="A share of the usual number of trials.")
    options = parser.parse_args()
    broken = []
    print("| Fault | Back end | Struck | Acknowledged | Lost | Other violations |\n|---|---|---|---|---|---|")
    with postgres.Cluster() if postgres.binaries() else nullcontext() as cluster:
        plan = [("kill", 2000, None), ("power-loss", 500, None), ("disk-full", 100, None), ("io-error", 100, None)]
        for fault, wanted, url in plan + ([("kill", 200, cluster.url)] if cluster else []):
            results, seed = [], options.seed
            # A fault that comes after the work has ended doesn't count.
            while (missing := round(wanted * options.scale) - sum(each.struck for each in results)) > 0:
                results += run_drill(fault, seed=seed, trials=missing, steps=10, strategies=["take-over"], postgres=url)
                seed += missing
            struck, told, lost = (sum(getattr(r, name) for r in results) for name in ("struck", "acknowledged", "lost"))
            violations = [each for result in results for each in result.violations]
            backend = "PostgreSQL" if url else "SQLite"
            print(f"| {fault} | {backend} | {struck:,} | {told:,} | {lost} | {len(violations) - lost} |", flush=True)
            broken += violations
    sys.exit("\n".join(broken) or 0)


if __name__ == "__main__":
    main()
