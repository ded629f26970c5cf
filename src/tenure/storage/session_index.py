"""Finding events by their session. Every read that filters on it goes through `select`.

An index would add a page to each commit, which on SQLite is a sixth of its time. So there a table stands in for one.
It takes in the events `STEP` at a time, and the few since the last step are read through.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenure.errors import Corrupt
from tenure.storage import schema
from tenure.storage.interface import UNBOUNDED, Reader, Row, Tables, Transaction, events_between

STEP = 64

# SQLite leaves each of several sessions once it is past the limit, but only in a query that joins nothing.
_UNJOINED = (
    "(SELECT position, session, (SELECT type FROM events WHERE position = i.position) AS type,"
    " (SELECT body FROM events WHERE position = i.position) AS body FROM session_index i)"
)


def select(
    reader: Reader,
    columns: str,
    where: str,
    values: Sequence[Any],
    after: int = 0,
    through: int = UNBOUNDED,
    *,
    backwards: bool = False,
    limit: int = UNBOUNDED,
) -> list[Row]:
    """As `events_between`, for a `where` that names one session or several. It may also test `type` and `body`."""
    if not reader.indexes_in_steps:
        return events_between(reader, columns, where, values, after, through, backwards=backwards, limit=limit)
    end = _end(reader)
    indexed = _UNJOINED if limit < UNBOUNDED and " session IN " in where else "indexed_events"
    parts = [(indexed, after, min(through, end)), ("events", max(after, end), through)]
    order = "ORDER BY position DESC" if backwards else "ORDER BY position"
    rows: list[Row] = []
    for source, low, high in reversed(parts) if backwards else parts:
        if low < high and (room := limit - len(rows)):
            found = f"FROM {source} WHERE position > ? AND position <= ?{where} {order} LIMIT ?"
            if source is _UNJOINED:
                found = f"FROM events WHERE position IN (SELECT position {found}) {order}"
            rows += reader.query(f"SELECT {columns} {found}", (low, high, *values, room))
    return rows


def take_in(tables: Tables, after: int, through: int) -> None:
    tables.execute(
        "INSERT INTO session_index SELECT session, position FROM events WHERE position > ? AND position <= ?",
        (after, through),
    )


def is_whole(reader: Reader) -> bool:
    """Whether it has each event up to the last step, under its own session, and nothing else."""
    if not reader.indexes_in_steps:
        return True
    end = _end(reader)
    try:
        reader.query("SELECT 1 FROM indexed_events LIMIT 1")
        return reader.query(
            "SELECT count(*), count(e.position) FROM session_index i"
            " LEFT JOIN events e ON e.position = i.position AND e.session = i.session AND e.position <= ?",
            (end,),
        ) == [(end, end)]
    except Corrupt:
        return False


def remake(transaction: Transaction) -> None:
    drops = "DROP VIEW IF EXISTS indexed_events; DROP TABLE IF EXISTS session_index;"
    transaction.run_script(drops + schema.script("sqlite"))
    take_in(transaction, 0, _end(transaction))


def _end(reader: Reader) -> int:
    return (reader.query("SELECT max(position) FROM events")[0][0] or 0) // STEP * STEP
