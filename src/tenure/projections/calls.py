"""The tables of capabilities, calls and meters.

A call's status here is `running` until it has an outcome. Whether its run still lives is judged when someone asks.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tenure.capabilities.failures import RUNNING, UNKNOWN
from tenure.ledger import values
from tenure.ledger.envelope import Coverage, Envelope, Ranges
from tenure.projections.tree import TILE
from tenure.storage.interface import Reader, Row, Tables

SPENT = "spent"

_FULLEST_METER = 2**62


def registered(tables: Tables, envelope: Envelope, payload: Any) -> None:
    tables.execute(
        "INSERT INTO capabilities VALUES (?, ?, ?, ?, ?)",
        (envelope.position, payload["name"], payload["version"], payload["pin"], int(payload["accepted"])),
    )


def accepted(tables: Tables, envelope: Envelope, payload: Any) -> None:
    tables.execute("UPDATE capabilities SET accepted = 1 WHERE position = ?", (payload["registration"],))


def charged(tables: Tables, envelope: Envelope, payload: Any) -> None:
    amounts = [values.untag(payload[name]) for name in ("calls", "latency_us", "nanocost")]
    for meter in payload["meters"]:
        rows = tables.query("SELECT calls, microseconds, nanocost FROM meters WHERE id = ?", (meter,))
        totals = [min(sum(each), _FULLEST_METER) for each in zip(amounts, *rows, strict=True)]
        if rows:
            tables.execute("UPDATE meters SET calls = ?, microseconds = ?, nanocost = ? WHERE id = ?", (*totals, meter))
        else:
            tables.execute("INSERT INTO meters VALUES (?, ?, ?, ?)", (meter, *totals))


def requested(tables: Tables, envelope: Envelope, payload: Any) -> None:
    runs = envelope.status == RUNNING
    if runs and envelope.proposal:  # law: CA-05
        tables.execute("UPDATE proposals SET status = ? WHERE id = ?", (SPENT, envelope.proposal))
    if envelope.proposed:  # a call of unknown outcome is tried again
        tables.execute(
            "UPDATE calls SET run = ?, status = ?, attempts = attempts + 1, outcome = NULL WHERE position = ?",
            (envelope.run, RUNNING, envelope.proposed),
        )
        return
    key = payload["idempotency_key"] if runs and payload else None
    place = (envelope.position, envelope.call, envelope.because[0], envelope.scope, envelope.session, envelope.run)
    tables.execute(
        "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, 0)",
        (*place, key, envelope.status, int(runs)),
    )


def retried(tables: Tables, envelope: Envelope, payload: Any) -> None:
    tables.execute("UPDATE calls SET attempts = attempts + 1 WHERE position = ?", (envelope.proposed,))


def ended(tables: Tables, envelope: Envelope, payload: Any) -> None:
    tables.execute(
        "UPDATE calls SET status = ?, outcome = ?, lingering = ? WHERE position = ?",
        (envelope.status, envelope.position, int(envelope.status == UNKNOWN), envelope.proposed),
    )


def tile_ended(tables: Tables, position: int) -> None:
    tables.execute("UPDATE calls SET lingering = 1 WHERE position > ? AND status = ?", (position - TILE, RUNNING))


def unsettled(reader: Reader, columns: str, where: str, values: Sequence[Any], head: int) -> list[Row]:
    """The calls that are running or unknown, in no order. `head` is the ledger's last position."""
    return reader.query(_unsettled_sql(columns, where), (*values, head - head % TILE, *values))


@lru_cache(maxsize=128)
def _unsettled_sql(columns: str, where: str) -> str:
    select = f"SELECT {columns} FROM calls WHERE"
    recent = f"position > ? AND status = '{RUNNING}' AND lingering = 0"
    return f"{select} lingering = 1 AND {where} UNION ALL {select} {recent} AND {where}"


def erased(tables: Tables, envelope: Envelope, payload: Any) -> None:
    covers = envelope.covers or Coverage()
    for scope in covers.scopes:
        tables.execute("UPDATE calls SET key = NULL WHERE scope = ? AND key IS NOT NULL", (scope,))
    ranges = Ranges(covers.ranges)
    if ranges.merged:
        sql = "SELECT position FROM calls WHERE position >= ? AND position <= ? AND key IS NOT NULL"
        for (position,) in tables.query(sql, (ranges.merged[0][0], ranges.merged[-1][1])):
            if position in ranges:
                tables.execute("UPDATE calls SET key = NULL WHERE position = ?", (position,))
