"""Calls read the same before, across and after the steps in which their table takes them in."""

import random
import re
from contextlib import suppress
from pathlib import Path

import pytest

import tenure
from tenure.capabilities import OutcomeUnknown
from tenure.projections.call_rows import STEP
from tests.support import HUMAN, only_sqlite, refused, sql


def pay(ending: str = "ok") -> str:
    if ending != "ok":
        raise OutcomeUnknown("The line went dead") if ending == "unknown" else ValueError("No funds")
    return "paid"


def fill_step(s, short_of=0):
    position = s.record("note").position
    with s.batch():
        for _ in range((-position - short_of) % STEP):
            s.record("note")


def test_every_listing_agrees_with_what_was_done(system, run):
    chance, done, pending = random.Random(5), {}, []
    run.register(pay, name="a", idempotent=True)
    run.register(pay, name="b", idempotent=True)
    sessions = [run.session(name, scope=name) for name in "xy"]
    for _ in range(90):
        s, tool = chance.choice(sessions), chance.choice("ab")
        unknown = [call for call, (*_, status, _) in done.items() if status == "unknown"]
        act = chance.choice(["begin"] * 3 + ["end"] * 2 * bool(pending) + ["resolve", "retry"] * bool(unknown))
        if act == "begin":
            pending.append(s.begin_call(tool))
            done[pending[-1].id] = [tool, s.id, "running", 1]
        elif act == "end":
            call, status = pending.pop(chance.randrange(len(pending))), chance.choice(["ok", "error", "unknown"])
            failure = OutcomeUnknown("Gone") if status == "unknown" else "No funds"
            call.finish("paid") if status == "ok" else call.fail(failure)
            done[call.id][2] = status
        elif act == "resolve":
            done[run.calls.resolve(chance.choice(unknown), "error", actor=HUMAN).id][2] = "error"
        else:
            call = chance.choice(unknown)
            assert run.calls.retry(call) == "paid"
            done[call][2:] = "ok", 2
        assert {c.id: [c.tool, c.session_id, c.status, c.attempts] for c in system.calls.list()} == done
        status, last = chance.choice(["ok", "error", "unknown", "running"]), chance.choice([0, 2, 99])
        wanted = [call for call, its in done.items() if its[:3] == [tool, s.id, status]][::-1][:last]
        assert [c.id for c in system.calls.list(status=status, tool=tool, scope=s.id, last=last)] == wanted[::-1]
    assert system.status().events > 2 * STEP and {its[3] for its in done.values()} == {1, 2}
    assert system.verify().ok


def test_a_key_holds_wherever_a_step_cuts_its_call(system, run, s):
    paid = []
    run.register(lambda: paid.append(1) or len(paid), name="pay")
    for short_of in range(5):
        fill_step(s, short_of)
        results = [s.call("pay", idempotency_key=str(short_of)) for _ in range(2)]
        system.rebuild()
        assert [*results, s.call("pay", idempotency_key=str(short_of))] == [short_of + 1] * 3
    assert system.verify().ok


def test_a_step_that_one_writer_ends_has_the_calls_of_another(store, system, s):
    fill_step(s)
    with tenure.open(store) as other_system, other_system.boot("other") as other:
        other.register(pay)
        with suppress(tenure.CallFailed):
            other.session(scope="acme").call("pay", {"ending": "unknown"})
    fill_step(s)
    assert [each.status for each in system.calls.list()] == ["unknown"] and system.verify().ok


def test_a_commit_that_fails_at_a_steps_end_leaves_no_call_and_loses_none(system, run, s, monkeypatch):
    def fail(point):
        if point == "append.before_commit":
            raise tenure.Unavailable("The disk is full.")

    run.register(pay)
    made = []
    for short_of in (4, 5, 6):  # the failing intent ends the step with its first event, its second, or neither
        fill_step(s)
        fill_step(s, short_of)
        s.call("pay", idempotency_key=f"before {short_of}")
        with monkeypatch.context() as patch, pytest.raises(tenure.Unavailable):
            patch.setattr("tenure.basics.crashpoints.reach", fail)
            s.call("pay", idempotency_key="never")
        made.append((f"before {short_of}", "ok"))
    fill_step(s)
    assert [(each.idempotency_key, each.status) for each in system.calls.list()] == made


@only_sqlite
def test_a_key_whose_call_has_lost_its_row_is_not_used_again(store, system, run, s):
    run.register(pay)
    s.call("pay", idempotency_key="once")
    fill_step(s)
    sql(store, "DELETE FROM calls")
    assert "rebuild" in str(refused("corrupt", s.call, "pay", idempotency_key="once"))
    system.rebuild()
    assert s.call("pay", idempotency_key="once") == "paid" and len(system.calls.list()) == 1


def test_no_statement_reads_the_table_alone():
    """It would miss the latest calls."""
    sources = Path(tenure.__file__).parent.rglob("*.py")
    found = {path.name for path in sources if re.search(r"(FROM|JOIN) calls\b", path.read_text(encoding="utf-8"))}
    assert found == {"call_rows.py"}


def test_a_key_that_another_writer_has_just_used_is_replayed(store, run, s):
    """On PostgreSQL a writer that has long been alone reads without the lock, and so can see past its own head."""
    paid = []

    def charge() -> int:
        paid.append(1)
        return len(paid)

    with tenure.open(store) as other_system, other_system.boot("other") as other:
        theirs = other.session(scope=s.scope)
        run.register(charge)
        other.register(charge)
        fill_step(s)
        for _ in range(20):
            s.record("note")
        assert theirs.call("charge", idempotency_key="once") == 1
        assert s.call("charge", idempotency_key="once") == 1
