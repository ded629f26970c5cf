"""Standing orders to erase one kind of content once it is old enough. Facts and decisions are never a kind."""

from __future__ import annotations

import re
import threading
from functools import partial

import msgspec

from tenure.basics import times
from tenure.basics.names import Scope, brief, require_human, scope_text
from tenure.errors import Invalid, NotFound, TenureError
from tenure.governance import erasure
from tenure.governance.reach import Target, scopes_under
from tenure.governance.receipts import Receipt
from tenure.journal.journal import Journal, restartable
from tenure.journal.search import pages, position_at
from tenure.journal.view import Commit, View
from tenure.ledger import types
from tenure.ledger.envelope import Envelope, decode_envelope
from tenure.memory.proposal import OBSERVATION
from tenure.policy.verdict import ALLOW
from tenure.projections.sessions import scope_name
from tenure.projections.state import RetentionRule
from tenure.runs.life import Life, RunPart

KINDS = {
    "transcripts": "messages, spans, tool calls and their results, and lines imported from the prototype",
    "events": "the application's own events",
    "state": "working state, such as a framework's checkpoints and store items",
    "observations": "observations",
    "refusals": "proposals that were blocked, rejected, vetoed or ended",
}
_TRANSCRIPT_TYPES = (types.MESSAGE, types.SPAN_STARTED, types.SPAN_ENDED, types.PROTOTYPE_LINE)
_TRANSCRIPT_FAMILY = "transcript."  # these hide messages, and so must last as long

FIRST_SWEEP_SECONDS = 60.0
SWEEP_SECONDS = 3600.0


class Retention:
    """`system.retention`: the standing rules."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    @restartable
    def rules(self) -> list[RetentionRule]:
        with self._journal.view() as view:
            return list(view.state.retention.values())

    @restartable
    def plan(self) -> dict[str, erasure.ErasurePlan]:
        """What each rule would erase now."""
        with self._journal.view() as view:
            return {
                name: erasure.plan(
                    view,
                    _due(view, rule, _cutoff(view, rule), _Reachable(self._journal, view, rule)),
                    with_derived=False,
                )
                for name, rule in view.state.retention.items()
            }


class RunRetention(RunPart, Retention):
    """`run.retention`: also the acts that change and enforce them."""

    def adopt(
        self, kind: str, keep: times.Duration, *, actor: str, scope_prefix: Scope | None = None, name: str | None = None
    ) -> RetentionRule:
        """Replaces the rule of that name, which is its kind unless given."""
        if kind not in list(KINDS):
            raise Invalid(f"Retention is for {', '.join(KINDS)}; not {brief(kind)}. Facts and decisions stay.")
        if name is not None and not (isinstance(name, str) and re.fullmatch(r"[\w.-]{1,64}", name)):
            raise Invalid(f"A rule's name is up to 64 letters, digits and _.- ; not {brief(name)}.")
        rule = RetentionRule(
            name=name or kind,
            kind=kind,
            seconds=times.duration(keep, "keep") / times.SECOND,
            scope_prefix=None if scope_prefix is None else scope_text(scope_prefix),
            actor=require_human(actor, "adopt a retention rule"),
        )
        self._life.write(types.RETENTION_ADOPTED, msgspec.structs.asdict(rule), rule.actor)
        return rule

    def drop(self, name: str, *, actor: str) -> None:
        life, actor = self._life, require_human(actor, "drop a retention rule")

        def work(commit: Commit) -> None:
            if name not in list(commit.state.retention):
                raise NotFound(f"There is no retention rule {brief(name)}. `tenure retention list` shows them.")
            life.run.write(commit, types.RETENTION_DROPPED, {"name": name}, actor)

        life.commit(work)

    def enforce(self) -> list[Receipt]:
        """Erases what is due, on the word of the human who adopted each rule. Live runs do this hourly."""
        return [receipt for rule in self.rules() if (receipt := self._enforce(rule))]

    def _enforce(self, rule: RetentionRule) -> Receipt | None:
        with self._journal.view() as view:  # the search needs no lock, as the past doesn't change
            cutoff = _cutoff(view, rule)
            reachable = _Reachable(self._journal, view, rule)
            due = _due(view, rule, cutoff, reachable)
        if not (due.positions or due.records or due.proposals):
            return None
        receipt = erasure.erase(
            self._life,
            lambda view: due if view.state.retention.get(rule.name) == rule else Target(),
            rule.actor,
            f"The retention rule {rule.name}",
            details={} if reachable.met_a_hold else {"retention_reached": {rule.name: cutoff}},
        )
        return receipt if receipt.counts["events"] else None


def sweep_while_alive(life: Life) -> None:
    """A boot must stay quick, and a short command shouldn't pay for a sweep, so the first comes after a minute."""

    def sweep() -> None:
        pause = FIRST_SWEEP_SECONDS
        while not life.ended.wait(pause):
            pause = SWEEP_SECONDS
            try:
                RunRetention(life).enforce()
            except TenureError as error:
                if not life.ended.is_set():
                    import logging

                    logging.getLogger("tenure").warning("Retention will be tried again in an hour: %s", error)

    threading.Thread(target=sweep, name="tenure-retention", daemon=True).start()


def _cutoff(view: View, rule: RetentionRule) -> int:
    return position_at(view.reader, view.now - round(rule.seconds * times.SECOND))


class _Reachable:
    """The scopes under the rule's prefix in which the policy allows erasure. A hold on one stops no other."""

    def __init__(self, journal: Journal, view: View, rule: RetentionRule) -> None:
        self._under = None if rule.scope_prefix is None else scopes_under(view, rule.scope_prefix)
        self._verdict_on = partial(erasure.verdict_on, journal, view, rule.actor)
        self._reader = view.reader
        self._allowed: dict[int | None, bool] = {}

    def __contains__(self, scope: int | None) -> bool:
        if self._under is not None and scope not in self._under:
            return False
        if scope not in self._allowed:
            self._allowed[scope] = self._verdict_on(scope_name(self._reader, scope) or "").verdict == ALLOW
        return self._allowed[scope]

    @property
    def met_a_hold(self) -> bool:
        return not all(self._allowed.values())


def _kind_of(envelope: Envelope) -> str | None:
    if envelope.type in _TRANSCRIPT_TYPES or envelope.call is not None or envelope.type.startswith(_TRANSCRIPT_FAMILY):
        return "transcripts"
    if envelope.type in (types.STATE_PUT, types.STATE_DELETED):
        return "state"
    return None if types.is_core(envelope.type) else "events"


def _due(view: View, rule: RetentionRule, cutoff: int, scopes: _Reachable) -> Target:
    target = Target()
    if rule.kind == "refusals":  # a proposal can be rejected long after it was made, so all are looked at
        sql = (
            "SELECT p.id, p.scope FROM proposals p JOIN events e ON e.position = p.position"
            " WHERE p.position <= ? AND p.status IN ('blocked', 'rejected', 'vetoed', 'ended') AND e.body IS NOT NULL"
        )
        target.proposals = {row[0] for row in view.reader.query(sql, (cutoff,)) if row[1] in scopes}
        return target
    after, where = view.state.retention_reached.get(rule.name, 0), " AND session > 0 AND body IS NOT NULL"
    for page in pages(view.reader, after, cutoff, where, columns="position, envelope"):
        for envelope in (decode_envelope(row[1]) for row in page):
            if envelope.scope not in scopes:
                continue
            if rule.kind == "observations":
                if envelope.zone == OBSERVATION and envelope.record:
                    target.records.add(envelope.record)
            elif _kind_of(envelope) == rule.kind:
                target.positions.add(envelope.position)
    if target.records:  # one that was observed again is as old as its last time
        where, kind = " AND type = ?", (types.WRITE_COMMITTED,)
        for page in pages(view.reader, cutoff, view.position, where, kind, columns="position, envelope"):
            target.records.difference_update(decode_envelope(row[1]).record for row in page)
    return target
