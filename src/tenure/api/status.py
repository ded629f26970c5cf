"""A system at a glance. Nothing here scans the ledger."""

from __future__ import annotations

import os
from datetime import datetime

import msgspec

from tenure.audit.keys import key_file
from tenure.basics.times import to_datetime
from tenure.journal.journal import Journal
from tenure.projections.peers import peer_rows
from tenure.runs.listing import count_unended
from tenure.runs.relocation import relocation_of
from tenure.storage.interface import head_of
from tenure.storage.schema import FORMAT_VERSION

_RELOCATED = {
    "copy": "This store is a copy or a restored backup. Its next boot records that. Retire the original.",
    "move": "This store was found in a new place. Its next boot records that.",
}


class Status(msgspec.Struct, frozen=True, kw_only=True):
    system_id: str
    store: str
    backend: str
    format: int
    generation: int
    policy_version: str
    events: int
    last_event_at: datetime
    records: int
    legacy_records: int
    scopes: int
    live_runs: int
    dead_runs: int
    held: int
    keys: tuple[str, ...]  # public, oldest first
    key_file: str
    retired: bool
    warnings: tuple[str, ...]


def status_of(journal: Journal) -> Status:
    database = journal.database
    with journal.view() as view:
        state = view.state
        live, dead = count_unended(view, database)
        records, scopes, held = view.reader.query(
            "SELECT (SELECT coalesce(max(serial), 0) FROM records),"
            " coalesce((SELECT total FROM tallies WHERE name = 'scopes'), 0)"
            " - (SELECT count(*) FROM scopes WHERE name IS NULL),"
            " (SELECT count(*) FROM proposals WHERE status = 'held')"
        )[0]
        relocation, last_ts = relocation_of(view, database), head_of(view.reader)[1]
        diverged = [row for row in peer_rows(view.reader) if row.diverged and not row.removed]
    warnings = database.warnings() + ([_RELOCATED[relocation]] if relocation else [])
    warnings += [f"The peer {row.name} was caught in a {row.diverged}. See `tenure peer witness`." for row in diverged]
    path = key_file(state.system_id)
    if not state.keys or not os.path.exists(path):
        warnings.append(f"There is no signing key at {path}, so checkpoints are unsigned. See `tenure key`.")
    return Status(
        system_id=state.system_id,
        store=database.label,
        backend=database.backend,
        format=FORMAT_VERSION,
        generation=state.generation.number,
        policy_version=journal.bench(state).version,
        events=view.position,
        last_event_at=to_datetime(last_ts),
        records=records - state.erased_records,
        legacy_records=state.legacy_records,
        scopes=scopes,
        live_runs=live,
        dead_runs=dead,
        held=held,
        keys=tuple(state.keys),
        key_file=str(path),
        retired=state.retired,
        warnings=tuple(warnings),
    )
