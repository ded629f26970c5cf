"""From a day's counts to its metrics. docs/protocol/observability.md defines each one."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import accumulate
from typing import Any, TypeAlias

from tenure.capabilities.failures import ERROR, OK, STATUSES, TIMEOUT, UNKNOWN
from tenure.observability import facts
from tenure.observability.tally import ABANDONED, DEAD, OUTCOMES, RECOVERED, Counts
from tenure.policy.verdict import ALLOW, DENY, REVIEW

Summary: TypeAlias = dict[str, Any]

_PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}
_WRITE_STEPS = ("proposed", "committed", "blocked", "held")


def summarize(counts: Counts) -> Summary:
    """The model measures of `counts` include `cost` and `unpriced_calls`, once they have been priced."""

    def named(measure: str) -> dict[str, Counter[Any]]:
        return {name: counts[kind, name] for kind, name in sorted(counts) if kind == measure}

    runs, verdicts, errors, refusals = (_sum(named(it).values()) for it in ("runs", "verdicts", "errors", "refusals"))
    calls, call_latency, usage, model_latency = map(named, ("calls", "call_latency", "usage", "model_latency"))
    return {
        "runs": runs.total(),
        "runs_by_outcome": _each(OUTCOMES, runs),
        "dead_runs": runs[DEAD] + runs[RECOVERED] + runs[ABANDONED],
        **_of_tools(_sum(calls.values()), _sum(call_latency.values())),
        "tools": {tool: _of_tools(each, call_latency.get(tool, Counter())) for tool, each in calls.items()},
        "verdicts": _each((ALLOW, DENY, REVIEW), verdicts),
        "refusal_rate": _share(verdicts[DENY] + verdicts[REVIEW], verdicts.total()),
        "refusal_reasons": dict(sorted(refusals.items(), key=lambda pair: (-pair[1], pair[0]))),
        "writes_by_zone": {zone: _each(_WRITE_STEPS, each) for zone, each in named("writes").items()},
        "errors": errors.total(),
        "errors_by_layer": _each(facts.LAYERS, errors),
        **_of_models(_sum(usage.values()), _sum(model_latency.values())),
        "models": {model: _of_models(each, model_latency.get(model, Counter())) for model, each in usage.items()},
    }


def flattened(summary: Mapping[str, Any], prefix: str = "") -> dict[str, float | None]:
    """Each number under its path, such as `tools.search.tool_calls`."""
    numbers: dict[str, float | None] = {}
    for name, part in summary.items():
        if isinstance(part, Mapping):
            numbers |= flattened(part, f"{prefix}{name}.")
        elif not isinstance(part, str):
            numbers[prefix + name] = part
    return numbers


def _of_tools(statuses: Counter[str], latency: Counter[float]) -> Summary:
    return {
        "tool_calls": statuses.total(),
        "tool_calls_by_status": _each(STATUSES, statuses),
        "tool_success_rate": _share(statuses[OK], sum(statuses[each] for each in (OK, ERROR, TIMEOUT, UNKNOWN))),
        "tool_latency_ms": _percentiles(latency),
    }


def _of_models(usage: Counter[str], latency: Counter[float]) -> Summary:
    cost: Decimal | int | None = usage.get("cost")
    return {
        **{name: usage[name] for name in ("model_calls", *facts.TOKENS)},
        "model_latency_ms": _percentiles(latency),
        "cost": None if cost is None else float(cost),
        "unpriced_calls": usage["unpriced_calls"],
    }


def _percentiles(histogram: Counter[float]) -> dict[str, float | None]:
    """By nearest rank, so each is a latency that some call had."""
    ordered = sorted(histogram)
    if not ordered:
        return dict.fromkeys(_PERCENTILES)
    ranks = list(accumulate(map(histogram.__getitem__, ordered)))
    return {name: ordered[bisect_left(ranks, -(-share * ranks[-1] // 100))] for name, share in _PERCENTILES.items()}


def _sum(counters: Iterable[Counter[Any]]) -> Counter[Any]:
    total: Counter[Any] = Counter()
    for counter in counters:
        total.update(counter)
    return total


def _each(names: Iterable[str], counter: Counter[str]) -> dict[str, int]:
    return dict.fromkeys(names, 0) | counter


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
