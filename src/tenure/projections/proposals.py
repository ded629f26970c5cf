"""The tables of held and refused proposals, and of overrides."""

from __future__ import annotations

from typing import Any

from tenure.basics import times
from tenure.ledger.envelope import Envelope
from tenure.storage.interface import Tables

HELD = "held"
BLOCKED = "blocked"


def held(tables: Tables, envelope: Envelope, payload: Any) -> None:
    _insert(tables, envelope, payload, HELD, holder=envelope.run)


def blocked(tables: Tables, envelope: Envelope, payload: Any) -> None:
    _insert(tables, envelope, payload, BLOCKED, holder=None)


def resolved(tables: Tables, envelope: Envelope, payload: Any) -> None:
    status = envelope.type.removeprefix("review.")
    tables.execute("UPDATE proposals SET status = ?, holder = NULL WHERE id = ?", (status, envelope.proposal))


def used(tables: Tables, envelope: Envelope, payload: Any) -> None:
    if envelope.verdict == "allow" and envelope.proposal:
        tables.execute("UPDATE proposals SET status = 'spent' WHERE id = ?", (envelope.proposal,))


def override_granted(tables: Tables, envelope: Envelope, payload: Any) -> None:
    tables.execute(
        "INSERT INTO overrides VALUES (?, ?, ?, ?, 0)",
        (envelope.record, envelope.position, envelope.scope, times.from_text(envelope.valid_to)),
    )


def override_revoked(tables: Tables, envelope: Envelope, payload: Any) -> None:
    tables.execute("UPDATE overrides SET revoked = 1 WHERE id = ?", (envelope.record,))


def _insert(tables: Tables, envelope: Envelope, payload: Any, status: str, holder: str | None) -> None:
    key = payload and payload.get("key")
    tables.execute(
        "INSERT INTO proposals VALUES (?, ?, ?, ?, ?, ?, ?)",
        (envelope.proposal, envelope.proposed, envelope.scope, key, status, envelope.run, holder),
    )
