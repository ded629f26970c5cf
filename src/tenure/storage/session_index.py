"""Reading a stretch of events, and finding them by their session. Every filter on that is made here.

An index would add a page to each commit, which on SQLite is a sixth of its time. So there a table stands in for one.
It takes in the events `STEP` at a time, and the few since the last step are read through.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tenure.errors import Corrupt
from tenure.storage import schema
from tenure.storage.interface import UNBOUNDED, Reader, Row, Tables, Transaction

STEP = 64

# SQLite leaves each of several sessions once it is past the limit, but only in a query that joins nothing.
_UNJOINED = (
    "(SELECT position, session, (SELECT type FROM events WHERE position = i.position) AS type,"
    " (SELECT body FROM events WHERE position = i.position) AS body FROM session_index i)"
)


class Sessions(NamedTuple):
    """A test of the column `session`, and whether more than one can pass it."""

    test: str
    values: tuple[Any, ...]
    several: bool


def only(session: int) -> Sessions:
    return Sessions("session = ?", (session,), False)


def in_scope(scope: int) -> Sessions:
    return Sessions("session IN (SELECT ref FROM sessions WHERE scope = ?)", (scope,), True)


def by_name(scope: str | None, session_id: str | None) -> Sessions | None:
    """`None` if neither is given. An id names one session in each scope."""
    terms = {"scope = (SELECT ref FROM scopes WHERE name = ?)": scope, "name = ?": session_id}
    given = {term: name for term, name in terms.items() if name is not None}
    if not given:
        return None
    several = len(given) == 1
    test = f"session {'IN' if several else '='} (SELECT ref FROM sessions WHERE {' AND '.join(given)})"
    return Sessions(test, tuple(given.values()), several)


def select(
    reader: Reader,
    columns: str,
    where: str = "",
    values: Sequence[Any] = (),
    after: int = 0,
    through: int = UNBOUNDED,
    *,
    sessions: Sessions | None = None,
    backwards: bool = False,
    limit: int = UNBOUNDED,
) -> list[Row]:
    """Events in the order of position: those of `sessions`, or else of the whole ledger.

    `where` is empty, or starts with ` AND`. With `sessions`, it may test only `position`, `type` and `body`.
    """
    parts = [("events", after, through)]
    if sessions:
        where, values = f" AND {sessions.test}{where}", (*sessions.values, *values)
        if reader.indexes_in_steps:
            end = _end(reader)
            indexed = _UNJOINED if sessions.several and limit < UNBOUNDED else "indexed_events"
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


def condition(reader: Reader, sessions: Sessions) -> tuple[str, tuple[Any, ...]]:
    """What holds of just their rows of `events`, and its values, for a statement that takes them all at once."""
    test, values, _ = sessions
    if not reader.indexes_in_steps:
        return test, values
    return (
        f"position IN (SELECT position FROM session_index WHERE {test}"
        f" UNION ALL SELECT position FROM events WHERE position > ? AND {test})",
        (*values, _end(reader), *values),
    )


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
