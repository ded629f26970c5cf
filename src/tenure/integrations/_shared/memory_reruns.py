"""A memory tool that is called again, because its answer never reached the conversation, writes nothing new.

The ledger has all that it takes: the proposal, its outcome, and whether a later message names that outcome.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tenure

_EVENTS_SEARCHED = 400
_READ = ("session.message", "memory.write_proposed", "memory.write_committed", "memory.write_held")


def unanswered(session: tenure.Session, entry: Mapping[str, Any]) -> tuple[str, str | None] | None:
    """The proposal's id, and its record's unless it was held, of this actor's latest write with those fields."""
    said_since: list[Any] = []
    outcomes: dict[str, str | None] = {}
    wanted = {**entry, "actor": session.actor}
    for event in reversed(session.events(_EVENTS_SEARCHED, event_type=_READ)[:]):
        if (payload := event.payload) is None:
            continue
        if event.event_type == "session.message":
            said_since.append(payload)
        elif event.event_type != "memory.write_proposed":
            outcomes[payload["proposal_id"]] = payload.get("record_id")
        elif (proposal_id := payload["proposal_id"]) in outcomes and _has(payload, wanted):
            named = outcomes[proposal_id] or proposal_id
            return None if any(named in str(each) for each in said_since) else (proposal_id, outcomes[proposal_id])
    return None


def _has(payload: Mapping[str, Any], fields: Mapping[str, Any]) -> bool:
    return all(payload.get(name) == each for name, each in fields.items())
