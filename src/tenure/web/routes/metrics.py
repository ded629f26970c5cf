"""The daily metrics, which are counted in the background."""

from __future__ import annotations

from datetime import date, timedelta
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from tenure.web.access import Overseer, api_router
from tenure.web.services import Server
from tenure.web.shapes import Shape

router = api_router("System")


class Report(Shape):
    since: date
    until: date
    position: int = Field(description="The ledger is counted up to here. After a start, that lags behind `head`.")
    head: int
    days: list[dict[str, Any]] = Field(description="As in `tenure metrics --json`. A day with no row is left out.")
    total: dict[str, Any]
    findings: list[dict[str, Any]]


@router.get("/metrics")
def get_metrics(
    server: Server,
    _: Overseer,
    days: Annotated[int, Query(ge=1, le=366)] = 30,
    until: Annotated[date | None, Query(description="The last day, in UTC. Default: today.")] = None,
) -> Report:
    last = until or server.system.now.date()
    first = last - timedelta(days=min(days, last.toordinal()) - 1)
    return Report(since=first, until=last, **server.metrics.report(first, last))
