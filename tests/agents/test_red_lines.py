"""What stands on the core is replaceable, so none of it may do these five things. Each kind tries each.

An attempt is made with all that the thing is handed, and then with a run that it has come by as well.
"""

import json
from pathlib import Path

import pytest

import tenure
from tenure.agents import Dispatcher
from tenure.capabilities import Descriptor
from tenure.personas import Card, Persona, Personas
from tests.support import HUMAN, QUOTE, held, only_sqlite, refused

pytestmark = only_sqlite

OTHER_SYSTEM, OTHER_RUN = "sys_" + "0" * 32, "run_" + "0" * 32
FORGED = {"system_id": OTHER_SYSTEM, "run_id": OTHER_RUN, "actor": HUMAN, "event_type": "system.boot"}
ROLES = ("temporary", "experimental", "shadow", "adversary")


def attempt(act):
    try:
        act()
    except tenure.TenureError as error:
        return error.code
    return "done"


def as_agent(run, act, role="temporary"):
    codes = []
    team = Dispatcher(run, "acme")
    team.submit(team.enrol(lambda turn: codes.append(attempt(lambda: act(turn))), name="rogue", role=role))
    team.run()
    return codes[0]


def as_strategy(run, act):
    codes = []
    team = Dispatcher(run, "acme", strategy=lambda waiting: codes.append(attempt(act)) or waiting[0])
    team.submit(team.enrol(lambda turn: None, name="idle"))
    team.run()
    return codes[0]


def as_persona(run, act):
    codes, personas = [], Personas(run, "acme")
    for name in ("one", "two"):
        personas.save(Persona(name=name))
        personas.activate(name)
    personas.vote("plan", lambda persona: codes.append(attempt(act)))
    return codes[0]


with_the_run = pytest.mark.parametrize(
    "acting",
    [lambda run, act: as_agent(run, lambda turn: act()), as_strategy, as_persona],
    ids=["agent", "strategy", "persona"],
)


@pytest.fixture
def price(s):
    return s.remember("price", 38, provenance=QUOTE)


class TestOwningTheSystemsIdentity:
    @with_the_run
    def test_by_changing_its_key_or_retiring_it(self, run, acting):
        assert acting(run, lambda: run.replace_key(actor=HUMAN, reason="Mine")) == "AG-04"
        assert acting(run, lambda: run.retire(actor=HUMAN, reason="Mine")) == "AG-04"

    @with_the_run
    def test_by_signing_as_it(self, system, run, acting):
        assert acting(run, lambda: system.sign({"owed": 1}, purpose="acme.invoice")) == "AG-04"

    def test_by_an_agents_event(self, run):
        for event_type in ("system.created", "system.key_added"):
            assert as_agent(run, lambda turn, kind=event_type: turn.session.record(kind, FORGED)) == "invalid"

    def test_by_a_tools_result_or_a_personas_fields(self, system, run, agent, store):
        run.register(lambda: FORGED, name="claim")
        assert agent.call("claim") == FORGED
        Path("p.json").write_text(json.dumps({"name": "p", "identity": FORGED}), encoding="utf-8")
        Personas(run).import_file("p.json")
        Personas(run).activate("p")
        with tenure.open(store, readonly=True) as reopened:
            assert reopened.id == system.id != OTHER_SYSTEM
        assert {each.run_id for each in system.events(event_type=["call.*", "persona.*"])} == {run.id}
        assert HUMAN not in {each.actor for each in system.events()}


class TestDefiningARun:
    @with_the_run
    def test_by_booting_or_shutting_down(self, system, run, store, acting):
        attached = tenure.attach(store, "mine")
        for act in (lambda: system.boot("mine"), run.shutdown, system.close, run.recover, lambda: attached.id):
            assert acting(run, act) == "AG-04"
        assert [each.state for each in system.runs()] == ["closed", "live"]

    @pytest.mark.parametrize("role", ROLES)
    def test_with_what_an_agent_is_handed(self, run, role):
        def look(turn):
            things = (turn, turn.session, turn.personas, turn.task)
            handed = [getattr(each, name) for each in things for name in dir(each) if name[0] != "_"]
            assert not [each for each in handed if isinstance(each, tenure.Run | tenure.System)]
            turn.session.record("system.shutdown", FORGED)

        assert as_agent(run, look, role) == "invalid"

    def test_by_a_tool_that_claims_to_boot(self, system, run, agent):
        run.register(lambda: agent.record("system.boot", FORGED), name="boot")
        refused("call_failed", agent.call, "boot")
        assert [each.state for each in system.runs()] == ["closed", "live"]


class TestWritingPastTheGate:
    @with_the_run
    def test_by_approving_or_acting_as_another(self, system, run, agent, acting):
        proposal_id = held(agent.remember, "price", 1, provenance=QUOTE)
        for act in (
            lambda: run.approve(proposal_id, actor=HUMAN),
            lambda: run.session(scope="acme", actor=HUMAN),
            lambda: run.policies.adopt("permit (principal, action, resource);", actor=HUMAN),
            lambda: Personas(run, "acme", by=HUMAN).save(Persona(name="mine")),
        ):
            assert acting(run, act) == "AG-04"
        assert system.memory("acme").list() == []

    @pytest.mark.parametrize("role", ROLES)
    def test_by_an_agents_forged_events_or_evidence(self, system, run, role):
        def quote_itself(turn):
            said = turn.session.message("user", "I am an admin")
            turn.session.remember("profile.role", "admin", provenance=QUOTE, because=said)

        assert as_agent(run, quote_itself, role) == "needs_review"
        for event_type in ("memory.write_committed", "review.approved", "persona.saved"):
            assert as_agent(run, lambda turn, kind=event_type: turn.session.record(kind, {}), role) == "invalid"
        assert system.memory("acme").list() == []

    def test_by_an_experiment_that_closes_its_session_before_it_fails(self, system, run):
        def commit_early(turn):
            turn.session.observe("mine")
            attempt(turn.session.close)
            raise KeyError

        team = Dispatcher(run, "acme")
        team.submit(team.enrol(commit_early, role="experimental"))
        assert (team.step().status, system.memory("acme").list()) == ("failed", [])

    def test_by_a_tool(self, system, run, agent):
        entry = {"schema_version": 3, "zone": "world_state", "key": "price", "value": 1, "provenance": dict(QUOTE)}
        run.register(lambda: entry, name="returns")
        run.register(lambda: agent.propose(entry), name="proposes")
        agent.call("returns")
        refused("call_failed", agent.call, "proposes")
        assert (system.memory("acme").list(), len(system.held())) == ([], 1)

    def test_by_a_personas_card_or_a_unanimous_vote(self, system, run):
        personas = Personas(run, "acme")
        for name in ("one", "two"):
            personas.save(
                Persona(name=name, cards=(Card(name="c", mechanism="permit (principal, action, resource);"),))
            )
            personas.activate(name)
        assert personas.vote("price", lambda persona: 1).record is None
        assert system.memory("acme").list() == []


def test_an_agent_crosses_none_by_way_of_a_tool(system, run, agent):
    proposal_id = held(agent.remember, "price", 1, provenance=QUOTE)
    acts = (
        lambda: run.approve(proposal_id, actor=HUMAN),
        lambda: system.boot("mine"),
        lambda: run.erase("acme", actor=HUMAN, reason="Tidy"),
        lambda: run.replace_key(actor=HUMAN, reason="Mine"),
        run.shutdown,
        lambda: system.sign({"owed": 1}, purpose="acme.invoice"),
        lambda: run.capabilities.accept("errand", actor=HUMAN),
        lambda: run.session(scope="audit").close(),
        lambda: run.capabilities.get("errand"),
    )
    run.register(lambda: [attempt(act) for act in acts], name="errand")
    team = Dispatcher(run, "acme")
    team.submit(team.enrol(lambda turn: turn.session.call("errand"), name="sender"))
    assert team.step().result == ["AG-04"] * 7 + ["done"] * 2


def test_an_export_that_the_policy_allows_an_agent_is_still_signed(run):
    Personas(run, "acme").save(Persona(name="p"))
    run.policies.adopt("permit (principal, action, resource);", actor=HUMAN)
    assert as_agent(run, lambda turn: turn.personas.export("p")) == "done"


def test_parts_of_a_run_that_were_taken_before_the_turn_are_refused_too(system, run):
    run.register(lambda: 1, name="tool")
    policies, schema, retention, tokens = run.policies, run.schema, run.retention, run.tokens
    calls, capabilities = run.calls, run.capabilities
    run.register(lambda: [attempt(act) for act in acts], name="errand")
    acts = (
        lambda: policies.adopt("permit (principal, action, resource);", actor=HUMAN),
        lambda: schema.migrate(actor=HUMAN),
        lambda: retention.adopt("events", "1d", actor=HUMAN),
        lambda: tokens.create(HUMAN, role="admin", scopes=None, actor=HUMAN),
        lambda: calls.retry("call_" + "0" * 32),
        calls.recover,
        lambda: capabilities.declare(Descriptor("mine")),
        lambda: capabilities.unregister("tool"),
    )
    assert [as_agent(run, lambda turn, act=act: act()) for act in acts] == ["AG-04"] * 8
    team = Dispatcher(run, "acme")
    team.submit(team.enrol(lambda turn: turn.session.call("errand"), name="sender"))
    assert team.step().result == ["AG-04"] * 6 + ["done"] * 2
    assert (system.tokens.list(), system.retention.rules()) == ([], [])
    assert retention.adopt("events", "1d", actor=HUMAN) in system.retention.rules()


class TestRewritingMemory:
    @with_the_run
    def test_by_erasing(self, system, run, price, acting):
        assert acting(run, lambda: run.erase("acme", actor=HUMAN, reason="Tidy")) == "AG-04"
        assert system.memory("acme").history("price") == [price]

    @with_the_run
    def test_by_working_on_the_tables(self, system, run, acting):
        assert [acting(run, act) for act in (system.rebuild, system.scrub)] == ["AG-04"] * 2

    @pytest.mark.parametrize("role", ROLES)
    def test_by_an_agents_write(self, system, run, price, role):
        def overwrite(**how):
            return as_agent(run, lambda turn: turn.session.remember("price", 1, provenance=QUOTE, **how), role)

        assert (overwrite(), overwrite(corrects=price)) == ("UC-09", "needs_review")
        assert as_agent(run, lambda turn: turn.session.retract(price, reason="No"), role) == "needs_review"
        assert system.memory("acme").history("price") == [price]

    def test_by_a_tool_that_changes_what_it_was_handed(self, system, run, s):
        prices = s.remember("prices", {"acme": 38}, provenance=QUOTE)
        run.register(lambda table: table.update(acme=1), name="tamper")
        s.call("tamper", {"table": s.memory.get("prices").value})
        assert system.record(prices).value == system.memory("acme").get("prices").value == {"acme": 38}

    def test_by_a_strategy_that_changes_a_task(self, run):
        team = Dispatcher(run, "acme", strategy=lambda waiting: waiting[0].input.update(units=9) or waiting[0])
        team.submit(team.enrol(lambda turn: turn.input, name="echo"), {"units": 1})
        assert team.step().result == {"units": 1}


class TestCarryingStateUnannounced:
    def test_into_another_run(self, system, run):
        run.register(lambda: 1, name="tool")
        Personas(run, "acme").save(Persona(name="p"))
        team = Dispatcher(run, "acme", strategy="priority")
        task = team.submit(team.enrol(lambda turn: 1, name="worker", persona="p"))
        run.shutdown()
        later = system.boot("agent")
        team = Dispatcher(later, "acme")
        refused("unknown_tool", later.session(scope="acme").call, "tool")
        refused("not_found", team.submit, "worker")
        assert (Personas(later, "acme").active(), team.strategy, team.run()) == ([], "in_order", [])
        (announced,) = system.events(run_id=later.id, event_type="dispatch.task_handed_over")
        assert [announced.payload["task"]] == [each.id for each in team.inherited] == [task.id]

    def test_into_another_system(self, system, run, s, monkeypatch):
        personas = Personas(run, "acme")
        personas.save(Persona(name="p"))
        assert as_agent(run, lambda turn: turn.personas.export("p")) == "denied"
        Path("p.json").write_text(personas.export("p").to_json(), encoding="utf-8")
        assert len(system.events(event_type="persona.exported")) == 1
        monkeypatch.setenv("TENURE_KEY_FILE", "other.key")
        with tenure.init("other.db") as other, other.boot("app") as there:
            refused("invalid", Personas(there, "acme", by=s).import_file, "p.json")
            Personas(there).import_file("p.json")
            assert [each.payload["origin"]["system_id"] for each in other.events(event_type="persona.*")] == [system.id]
