"""Enrolment, strategies, and tasks that outlive their run."""

import asyncio
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tenure.agents import Action, Dispatcher
from tenure.agents.board import Board
from tenure.personas import Persona, Personas
from tests.support import HUMAN, QUOTE, ROOT, dead_run, only_sqlite, refused

HANG_IN_THE_SECOND = """
from tenure.agents import Dispatcher
team = Dispatcher(run, "acme")
team.enrol(lambda turn: turn.input < 2 or print(run.id) or input(), name="echo")
for number in (1, 2, 3):
    team.submit("echo", number)
team.run()
"""


def echo(turn):
    return turn.input


def team_of(run, **options):
    team = Dispatcher(run, "acme", **options)
    team.enrol(echo)
    return team


def newest_first(waiting):
    return waiting[-1]


@only_sqlite
@pytest.mark.parametrize(
    ("strategy", "recorded", "order"),
    [
        ("in_order", "in_order", "abcde"),
        ("priority", "priority", "ceabd"),
        ("round_robin", "round_robin", "adbec"),
        (newest_first, "custom:newest_first", "edcba"),
    ],
)
def test_a_run_records_its_strategy_and_follows_it(system, run, strategy, recorded, order):
    team = team_of(run, strategy=strategy)
    team.enrol(lambda turn: turn.input, name="other")
    for letter, agent, priority in zip("abcde", [echo] * 3 + ["other"] * 2, (0, 0, 5, -1, 5), strict=True):
        team.submit(agent, letter, priority=priority)
    assert "".join(task.result for task in team.run()) == order
    assert system.events(event_type="dispatch.started", run_id=run.id)[0].payload["strategy"] == recorded


@only_sqlite
def test_any_callable_is_an_agent_and_a_failure_stops_no_other(run):
    async def waits(turn):
        await asyncio.sleep(0)
        return turn.session.role

    class Divides:
        def __call__(self, turn):
            return 1 / 0

    team = Dispatcher(run, "acme")
    agents = [
        team.enrol(Divides()),
        team.enrol(waits),
        team.enrol(lambda turn: sys.exit(0), name="quits"),
        team.enrol(lambda turn: object(), name="odd"),
        team.enrol(lambda turn: turn.session.remember("k", 1, provenance=QUOTE), name="eager", role="experimental"),
    ]
    for agent in agents:
        team.submit(agent)
    ended = team.run()
    assert [task.status for task in ended] == ["failed", "done", "failed", "done", "held"]
    assert (ended[0].error, ended[1].result) == ("ZeroDivisionError: division by zero", "temporary")
    assert "not kept" in ended[3].error
    assert [team.task(task.id) for task in ended] == ended
    assert team.compare(ended[4])["eager"].actions == (Action("remember", "k", 1, "review"),)
    assert len(run.system.held()) == 1

    team.submit(team.enrol(lambda turn: (yield), name="lazy"))
    team.submit(team.enrol(lambda turn: turn.session.observe("seen"), name="writer"))
    lazy, writer = team.run()
    assert (lazy.status, run.system.record(writer.result).value) == ("failed", "seen")

    async def in_a_notebook():
        team.submit(waits)
        return team.step()

    assert asyncio.run(in_a_notebook()).result == "temporary"


@only_sqlite
def test_a_shadow_is_compared_with_its_agent_and_cannot_touch_its_input(system, run):
    def planner(turn):
        turn.session.observe(turn.input["price"], key="price")

    def rival(turn):
        turn.input["price"] = 99
        planner(turn)
        turn.session.call("order", {"units": 5})

    run.register(lambda units: pytest.fail("it ran"), name="order")
    team = Dispatcher(run, "acme")
    team.enrol(planner)
    team.enrol(rival, role="shadow")
    task = team.submit(planner, {"price": 38})
    assert team.step().status == "done"
    conduct = team.compare(task)
    assert conduct["planner"].actions == (Action("observe", "price", 38, "allow"),)
    assert conduct["rival"].actions == (
        Action("observe", "price", 99, "allow"),
        Action("call", "order", {"units": 5}, "allow"),
    )
    assert [record.value for record in system.memory("acme").list()] == [38]


@only_sqlite
def test_adversaries_that_propose_do_not_keep_each_other_busy(run):
    def contrary(turn):
        turn.session.remember("k", turn.session.actor, provenance=QUOTE)

    team = Dispatcher(run, "acme")
    for name, role in (("planner", "temporary"), ("one", "adversary"), ("two", "adversary")):
        team.enrol(contrary, name=name, role=role)
    team.enrol(echo)
    first, _ = team.submit("planner"), team.submit(echo)
    ended = [(task.agent, task.challenges) for task in team.run()]
    assert ended == [("planner", None), ("one", first.id), ("two", first.id), ("echo", None)]


def test_a_recovering_run_is_handed_each_unfinished_task_once(system, store):
    dead = dead_run(store, then=HANG_IN_THE_SECOND)
    assert team_of(system.boot("agent", recover=False)).inherited == ()
    heir, bystander = system.boot("agent"), system.boot("agent")
    assert team_of(bystander).inherited == ()
    with ThreadPoolExecutor(3) as pool:
        teams = list(pool.map(team_of, [heir] * 3))
        ended = [task for each in pool.map(Dispatcher.run, teams) for task in each]
    assert sorted((task.result, task.attempts) for task in ended) == [(2, 2), (3, 1)]
    handed = system.events(event_type="dispatch.task_handed_over")
    assert [(each.run_id, each.payload["from_run_id"]) for each in handed] == [(heir.id, dead)] * 2
    heir.shutdown()
    assert team_of(system.boot("agent")).run() == []


@only_sqlite
@pytest.mark.law("AG-07")
def test_a_live_runs_tasks_are_its_own_until_it_ends(system, run):
    task = team_of(run).submit(echo, 1)
    other, stranger = team_of(system.boot("agent")), team_of(system.boot("another app"))
    assert other.run() == []
    refused("conflict", other.cancel, task, reason="Mine now")
    run.shutdown()
    assert stranger.run() == []
    assert [(each.id, each.result) for each in other.run()] == [(task.id, 1)]


@only_sqlite
def test_a_task_that_never_ends_is_given_up_and_keeps_its_key(system):
    keys = set()

    def interrupted(turn):
        keys.add(turn.idempotency_key)
        raise KeyboardInterrupt

    for life in range(2):
        with pytest.raises(KeyboardInterrupt), system.boot("agent") as run:
            team = Dispatcher(run, "acme", max_attempts=2)
            team.enrol(interrupted)
            task = team.inherited[0] if life else team.submit(interrupted)
            team.run()
    team = Dispatcher(system.boot("agent"), "acme", max_attempts=2)
    assert (team.inherited, team.task(task).status, len(keys)) == ((), "failed", 1)


@only_sqlite
def test_an_abandoned_runs_tasks_are_cancelled(system, store):
    dead = dead_run(store, then=HANG_IN_THE_SECOND)
    run = system.boot("agent", recover=False)
    run.abandon(dead, actor=HUMAN, reason="Obsolete")
    assert team_of(run).run() == []
    ends = system.events(event_type="dispatch.task_finished")
    assert [each.payload["status"] for each in ends] == ["done", "cancelled", "cancelled"]


def test_an_erasure_takes_the_tasks_that_wait(run):
    team = team_of(run)
    task = team.submit(echo, "Ada's address")
    run.erase("acme", actor=HUMAN, reason="Asked")
    assert (team.unfinished(), team.run()) == ([], [])
    refused("not_found", team.task, task)
    team.submit(echo, "new")
    assert [each.result for each in team.run()] == ["new"]


@only_sqlite
def test_bad_input_is_refused_and_loses_no_task(run):
    team = team_of(run, strategy=lambda waiting: None)
    refused("invalid", Dispatcher, run, "acme", strategy="fastest")
    refused("invalid", Dispatcher, run.system, "acme")
    refused("invalid", team.enrol, "echo")
    refused("invalid", team.enrol, echo, name="boss", role="owner")
    refused("conflict", team.enrol, echo)
    refused("not_found", team.enrol, echo, name="twin", role="shadow", follows="nobody")
    refused("not_found", team.submit, "nobody")
    refused("invalid", team.submit, echo, object())
    refused("invalid", team.submit, echo, priority="high")
    task = team.submit(echo)
    refused("invalid", team.run)
    assert team.unfinished() == [task]
    assert team.cancel(task, reason="Not needed").status == "cancelled"
    assert team.run() == []


def test_the_example_of_three_agents_and_a_kill():
    done = subprocess.run([sys.executable, ROOT / "examples" / "three_agents.py"], capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "Boot mode: recover. Inherited a task for: auditor",
        "planner (temporary): unit_price = 40, verdict review",
        "new_planner (shadow): unit_price = 38, verdict review",
        "agent:auditor vetoed 40: Q-1042.pdf says 38",
        "A person approved 38, from agent:auditor. The ledger verifies: True",
    ], done.stderr


@only_sqlite
@pytest.mark.parametrize("role", ["shadow", "experimental"])
def test_a_restrained_agent_reads_its_persona(run, role):
    Personas(run, "acme").save(Persona(name="desk", identity={"name": "Desk"}))
    team = Dispatcher(run, "acme")
    team.submit(team.enrol(lambda turn: turn.persona.identity, name="reader", role=role, persona="desk"))
    assert team.step().result == {"name": "Desk"}


@only_sqlite
def test_an_error_that_cannot_be_stored_still_ends_its_task(run):
    def trips(turn):
        raise OSError("No file caf\udce9\0.txt")

    team = Dispatcher(run, "acme")
    team.submit(team.enrol(trips))
    assert team.step().error.startswith("OSError: No file caf")


@only_sqlite
def test_a_step_does_not_list_the_queue_and_still_picks_what_a_scan_would(run, monkeypatch):
    dice, team, twin = random.Random(9), team_of(run, strategy="priority"), team_of(run)
    for each in (team, twin):
        each.enrol(lambda turn: None, name="other")
    monkeypatch.setattr(Board, "unfinished", None)
    waiting = []
    for _ in range(20):
        waiting += [each.submit(dice.choice(["echo", "other"]), priority=dice.randrange(3)) for each in (team, twin)]
        if dice.random() < 0.3:
            twin.cancel(waiting.pop(dice.randrange(len(waiting))), reason="Not needed")
        best = max(waiting, key=lambda task: task.priority)
        assert team.step().id == best.id
        waiting.remove(best)


@only_sqlite
def test_a_dispatcher_goes_on_after_retention_took_its_events(run, clock):
    team = team_of(run)
    team.submit(echo, "old")
    run.retention.adopt("events", "1d", actor=HUMAN)
    clock.advance("2d")
    run.retention.enforce()
    team.submit(echo, "new")
    clock.advance("2d")
    team.submit(echo, "newer")
    run.retention.enforce()
    assert [each.input for each in team.unfinished()] == [each.result for each in team.run()] == ["newer"]


@only_sqlite
def test_the_applications_events_in_the_dispatchers_session_change_no_task(run):
    team = Dispatcher(run, "acme")
    task = team.submit(team.enrol(lambda turn: "real", name="clerk"))
    other = run.session(f"dispatch:{run.app}", scope="acme")
    refused("invalid", other.record, "dispatch.task_finished", {"task": task.id, "status": "done"})
    other.record("dispatched.task_finished", {"task": task.id, "status": "done"})
    other.record("dispatch")
    assert [each.result for each in team.run()] == ["real"]
