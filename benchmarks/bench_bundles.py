"""A bundle of one record must stay small, and take no longer to make as the ledger grows."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import tenure
from benchmarks.bench_scale import grown
from benchmarks.harness import Result, seconds, time_ratio
from tenure.federation import Peers


def measure(folder: Path, events: int = 1_000_000) -> Iterator[Result]:
    small, large = grown(folder / "small.db", 1000), grown(folder / "large.db", events)
    with tenure.open(small) as few, tenure.open(large) as many:
        from_few, from_many = Peers(few.boot("bench")), Peers(many.boot("bench"))
        # The oldest record, whose proofs are the longest.
        first, oldest = (system.memory("user-0").get("key.0.0") for system in (few, many))
        assert first and oldest
        yield Result(
            f"Bytes of a bundle of one record, from {events:,} events",
            len(from_many.share(oldest).to_json().encode()),
            "a value of 200 bytes, as `tenure share` writes it",
            at_most=10_000,
        )
        yield time_ratio(
            f"Making that bundle at {events:,} events, against 1,000",
            lambda: seconds(lambda: from_many.share(oldest), 10),
            lambda: seconds(lambda: from_few.share(first), 10),
            at_most=2,
        )
