"""Erasure: the one exception to "nothing is removed". Bodies go, and envelopes stay."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import msgspec

from tenure.basics import crashpoints
from tenure.basics.names import Scope, brief, check_name, parse_scope, scope_text
from tenure.errors import Blocked, Invalid
from tenure.governance import receipts
from tenure.governance.reach import Reach, Target, target_of
from tenure.governance.receipts import Receipt
from tenure.journal.journal import Journal
from tenure.journal.view import Commit, View
from tenure.ledger import types
from tenure.ledger.envelope import Coverage, Envelope, Ranges
from tenure.policy.question import Question
from tenure.policy.verdict import ALLOW, Verdict
from tenure.reading.finder import name_of
from tenure.reading.records import Record, records_of
from tenure.runs.life import Life
from tenure.storage.interface import query_in
from tenure.storage.session_index import condition, in_scope

_RANGES_PER_EVENT = 10_000


class ErasurePlan(msgspec.Struct, frozen=True, kw_only=True):
    """What an erasure would remove. `derived` would stay, though they rest on what goes."""

    scopes: tuple[tuple[str, ...], ...]
    counts: dict[str, int]
    kept_decisions: int
    derived: tuple[Record, ...]
    derived_proposals: tuple[str, ...]


def selector(scope: Scope, prefix: bool, session_id: str | None, record: object) -> Callable[[View], Target]:
    name = scope_text(scope)
    if bool(prefix) + (session_id is not None) + (record is not None) > 1:
        raise Invalid("Erase by one of prefix, session or record at a time.")
    session = None if session_id is None else check_name(session_id, "session id")
    record_name = None if record is None else name_of(record)
    return lambda view: target_of(view, name, prefix=prefix, session_id=session, record=record_name)


def plan(view: View, target: Target, *, with_derived: bool) -> ErasurePlan:
    reach = Reach(view, target, with_derived=with_derived)
    return ErasurePlan(
        scopes=tuple(parse_scope(name) for name in reach.scope_names()),
        counts=reach.counts(),
        kept_decisions=reach.kept_decisions,
        derived=tuple(records_of(view, reach.derived)),
        derived_proposals=tuple(reach.derived_proposals),
    )


def erase(
    life: Life,
    select: Callable[[View], Target],
    actor: str,
    reason: str,
    *,
    with_derived: bool = False,
    details: dict[str, Any] | None = None,
) -> Receipt:
    """The target is worked out under the lock, so that nothing written meanwhile slips through."""
    database = life.journal.database

    def work(commit: Commit) -> Receipt | Blocked:
        reach = Reach(commit, select(commit), with_derived=with_derived)
        counts = reach.counts()
        if counts["events"]:
            if refusal := _ask_policy(life, commit, reach, actor):
                return refusal
            payload = {"reason": _without_names(commit, reach, reason), "counts": counts} | (details or {})
            _remove(life, commit, reach, payload, actor)
        return receipts.unsigned_receipt(commit, reach, actor, counts, database.backend)

    receipt = life.commit(work)
    if isinstance(receipt, Blocked):
        raise receipt
    crashpoints.reach("erase.after_commit")
    receipt = msgspec.structs.replace(receipt, pending=database.scrub())
    with life.journal.view() as view:
        return receipts.signed(view, receipt)


def verdict_on(journal: Journal, view: View, actor: str, scope: str) -> Verdict:
    question = Question(action="erase", actor=actor, scope=scope, generation=view.state.generation.number)
    return journal.bench(view.state).judge(question)


def _ask_policy(life: Life, commit: Commit, reach: Reach, actor: str) -> Blocked | None:
    verdicts = [verdict_on(life.journal, commit, actor, name) for name in reach.scope_names()]
    verdict = next((each for each in verdicts if each.verdict != ALLOW), verdicts[0])
    outcome = ALLOW if verdict.verdict == ALLOW else "deny"
    check = {
        "action": "erase",
        "verdict": outcome,
        "policy_version": verdict.policy_version,
        "rule_hits": verdict.rule_hits,
    }
    commit.write(
        Envelope(type=types.POLICY_CHECK, run=life.id, verdict=outcome), check | {"reason": verdict.reason}, actor=actor
    )
    if outcome != ALLOW:  # law: ER-01
        message = f"The policy denies this erasure ({', '.join(verdict.rule_hits)}). {verdict.reason}".rstrip()
        return Blocked(f"{message} See `tenure policy show`.", rule_hits=verdict.rule_hits)
    return None


def _remove(life: Life, commit: Commit, reach: Reach, payload: dict[str, Any], actor: str) -> None:
    ranges = Ranges((position, position) for position in reach.positions).merged
    for scope in reach.scopes:
        within, values = condition(commit.transaction, in_scope(scope))
        commit.transaction.execute(f"UPDATE events SET body = NULL WHERE {within} AND body IS NOT NULL", values)
    for first, last in [*ranges, *((scope, scope) for scope in reach.scopes)]:
        commit.transaction.execute("UPDATE events SET body = NULL WHERE position >= ? AND position <= ?", (first, last))
    covers = Coverage(
        ranges=tuple(ranges[:_RANGES_PER_EVENT]),
        records=tuple(sorted(reach.records)),
        scopes=tuple(sorted(reach.scopes)),
        sessions=tuple(sorted(reach.sessions)),
    )
    commit.write(Envelope(type=types.ERASED, run=life.id, covers=covers), payload, actor=actor)
    for start in range(_RANGES_PER_EVENT, len(ranges), _RANGES_PER_EVENT):
        more = Coverage(ranges=tuple(ranges[start : start + _RANGES_PER_EVENT]))
        commit.write(Envelope(type=types.ERASED, run=life.id, covers=more), {"continued": True}, actor=actor)


def _without_names(view: View, reach: Reach, reason: str) -> str:
    """The reason outlives the erasure, so the erased names are taken out of it."""
    if not isinstance(reason, str):
        raise Invalid(f"A reason is text, not {brief(reason)}.")
    scopes, reader = list(reach.scopes), view.reader
    rows = query_in(reader, "SELECT name FROM scopes WHERE ref IN (…)", scopes)
    names = {part for (name,) in rows for part in (name, *parse_scope(name))}
    rows = query_in(reader, "SELECT name FROM sessions WHERE ref IN (…)", list(reach.sessions))
    rows += query_in(reader, "SELECT name FROM sessions WHERE scope IN (…)", scopes)
    rows += query_in(reader, "SELECT DISTINCT key FROM records WHERE scope IN (…)", scopes)
    names |= {row[0] for row in rows} | {each.key for each in reach.records.values()}
    for name in sorted((name for name in names if name and name.lower() in reason.lower()), key=len, reverse=True):
        reason = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", "[erased]", reason, flags=re.IGNORECASE)
    return reason
