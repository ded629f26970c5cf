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
    """As `events_between`, for a `where` that names one session or several."""
    if not reader.indexes_in_steps:
        return events_between(reader, columns, where, values, after, through, backwards=backwards, limit=limit)
    end = _end(reader)
    parts = [("indexed_events", after, min(through, end)), ("events", max(after, end), through)]
    rows: list[Row] = []
    for source, low, high in reversed(parts) if backwards else parts:
        if low < high and (room := limit - len(rows)):
            rows += events_between(
                reader, columns, where, values, low, high, backwards=backwards, limit=room, of=source
            )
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
