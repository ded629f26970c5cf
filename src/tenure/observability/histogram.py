"""Latencies to three significant digits, which keeps every percentile within half a percent."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import add

_PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}
_ZERO = (-400, 0)


class Histogram:
    """In blocks by exponent and first digit. A percentile opens just one, so its cost doesn't grow with the count."""

    def __init__(self) -> None:
        self.sizes: Counter[tuple[int, int]] = Counter()
        self.blocks: dict[tuple[int, int], list[int]] = {}

    def add(self, latency: float) -> None:
        text = f"{abs(latency):.2e}"  # d.dde±xx
        key = (int(text[5:]), int(text[0])) if latency else _ZERO
        if key not in self.blocks:
            self.blocks[key] = [0] * 100
        self.blocks[key][int(text[2:4])] += 1
        self.sizes[key] += 1

    def update(self, other: Histogram) -> None:
        self.sizes.update(other.sizes)
        for key, block in other.blocks.items():
            self.blocks[key] = list(map(add, self.blocks[key], block)) if key in self.blocks else block.copy()


def percentiles(parts: Sequence[Histogram]) -> dict[str, float | None]:
    """Of the histograms together. By nearest rank, so each is a latency that some call had."""
    sizes: Counter[tuple[int, int]] = Counter()
    for part in parts:
        sizes.update(part.sizes)
    keys = sorted(sizes)
    ranks = _ranks(sizes[key] for key in keys)

    def at(rank: int) -> float:
        index = bisect_left(ranks, rank) - 1
        exponent, digit = key = keys[index]
        counts = map(sum, zip(*(part.blocks[key] for part in parts if key in part.blocks), strict=True))
        return float(f"{digit}.{bisect_left(_ranks(counts), rank - ranks[index]) - 1:02d}e{exponent}")

    return {name: at(-(-share * ranks[-1] // 100)) if keys else None for name, share in _PERCENTILES.items()}


def _ranks(counts: Iterable[int]) -> list[int]:
    """How many come before each."""
    return list(accumulate(counts, initial=0))
