"""The time of an upgrade as memory grows, and the rate of a policy simulation."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import tenure
from benchmarks.bench_writes import QUOTE
from benchmarks.harness import PAYLOAD, Result, seconds, time_ratio

CANDIDATE = 'forbid (principal, action, resource) when { context.key like "*.7" };'
# Every key differs, so with this rule Cedar is asked about each fact and keyed observation.
UNCACHEABLE = 'forbid (principal, action, resource) when { ["a.7"].contains(context.key) };'


def fill(run: tenure.Run, entries: int) -> None:
    """Of ten proposals: four observations (one keyed), three facts, a decision, and an agent's quoted and held fact."""
    for start in range(0, entries // 9 + 1, 100):
        own, agent = (run.session(scope=f"user-{start}", actor=actor) for actor in (None, "agent:model"))
        numbers = range(start, min(start + 100, entries // 9 + 1))
        with own.batch():
            for number in numbers:
                for key in (None, None, None, f"note.{number}"):
                    own.observe(PAYLOAD, key=key)
                facts = [own.remember(f"{name}.{number}", PAYLOAD, provenance=QUOTE) for name in "abc"]
                own.decide("Go", based_on=facts)
        with agent.batch():
            for number in numbers:
                agent.remember(f"profile.{number}", "Oslo", provenance=QUOTE, because=agent.message("user", "In Oslo"))
                with suppress(tenure.NeedsReview):
                    agent.remember(f"billing.{number}", PAYLOAD, provenance=QUOTE)


def upgrading(run: tenure.Run) -> Callable[[], float]:
    numbers = itertools.count(4)
    return lambda: seconds(
        lambda: run.schema.upgrade({"generation": next(numbers)}, cause="stranded-data", actor="human:ops"), 3
    )


def simulated(system: tenure.System, work: str, rule: str, **target: float) -> Result:
    started = time.perf_counter()
    found = system.policies.simulate(system.policies.check("default") + rule)
    rate = found.proposals / (time.perf_counter() - started)
    return Result(work, rate, f"{found.proposals:,} proposals, of which {len(found.changes):,} change", **target)


def measure(folder: Path) -> Iterator[Result]:
    with tenure.init(folder / "small.db") as small, tenure.init(folder / "large.db") as large:
        runs = small.boot("bench"), large.boot("bench")
        fill(runs[0], 1000)
        fill(runs[1], 100_000)
        yield simulated(large, "Proposals simulated a second", CANDIDATE, at_least=5000)
        yield simulated(large, "The same, where a rule needs each whole key", UNCACHEABLE)
        yield time_ratio(
            "Upgrade at 100,000 entries, against 1,000", upgrading(runs[1]), upgrading(runs[0]), at_most=1.2
        )
