"""Stored personas: versions, activation, policy, votes, exports and erasure."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from msgspec.structs import replace

import tenure
from tenure.agents import Dispatcher
from tenure.personas import Ballot, Card, Difference, Persona, Personas, Preference, Source, diff
from tests.support import HUMAN, held, only_sqlite, refused

TRIAGE = Card(name="triage", goal="Sort tickets", mechanism="Oldest first", conditions=("a ticket comes in",))
BILLING = Card(name="billing", goal="Refund up to 50")
BRIEF = Preference(kind="style", value="concise")
HELPER = Persona(name="helper", identity={"name": "Ada"}, cards=(TRIAGE, BILLING), preferences=(BRIEF,))

BY_PART = """
permit (principal, action, resource);
forbid (principal == Agent::"intern", action == Action::"read_persona", resource)
when { context.part == "identity" || context.part == "cards/billing" };
forbid (principal == Agent::"intern", action == Action::"change_persona", resource)
unless { context.key == "helper" && context.part == "cards/triage" };
forbid (principal == Agent::"outsider", action, resource);
"""


@pytest.fixture
def personas(run):
    stored = Personas(run, "acme")
    stored.save(HELPER)
    return stored


def test_each_change_is_a_version_and_the_old_ones_stay(system, personas):
    assert personas.save(HELPER) == 1
    assert personas.change("helper", cards=[replace(TRIAGE, mechanism="Worst first")], remove_cards="billing") == 2
    reader = Personas(system, "acme")
    first, second = reader.get("helper", version=1), reader.get("helper")
    assert (first, second.version, reader.names()) == (HELPER, 2, ["helper"])
    assert diff(first, second)[0] == Difference("cards/triage", "mechanism", "Oldest first", "Worst first")
    assert reader.history("helper")[1].payload["parts"] == ["cards/triage", "cards/billing"]
    assert personas.save(replace(HELPER, cards=(BILLING, TRIAGE))) == 3
    assert personas.save(HELPER) == 4
    refused("not_found", reader.get, "helper", version=9)
    refused("not_found", Personas(system, "other").get, "helper")
    refused("not_found", personas.change, "helper", remove_cards=["triage", "typo"])
    refused("invalid", personas.change, "helper", identity="Ada")
    assert personas.change("helper", cards=TRIAGE, preferences=[BRIEF, replace(BRIEF, confidence=0.1)]) == 4
    refused("readonly", reader.save, replace(HELPER, cards=()))
    refused("invalid", personas.save, replace(HELPER, cards=(TRIAGE, TRIAGE)))
    refused("invalid", personas.save, replace(HELPER, identity={"age": 3}))


def test_changes_made_at_once_are_all_kept(personas):
    with ThreadPoolExecutor(4) as pool:
        versions = pool.map(lambda name: personas.change("helper", cards=[Card(name=name)]), "abcd")
    assert (sorted(versions), len(personas.get("helper").cards)) == ([2, 3, 4, 5], 6)


@only_sqlite
def test_an_activation_is_an_event_and_lasts_one_run(system, run, personas):
    personas.activate("helper")
    personas.change("helper", preferences=[])
    assert personas.active() == [HELPER]
    assert [each.run_id for each in system.events(event_type="persona.activated")] == [run.id]
    assert Personas(system.boot("agent"), "acme").active() == []


@only_sqlite
def test_the_policy_decides_who_reads_and_changes_which_part(run, personas):
    run.policies.adopt(BY_PART, actor=HUMAN)
    intern = Personas(run, "acme", by="agent:intern")
    seen = intern.get("helper")
    assert seen == replace(HELPER, identity={}, cards=(TRIAGE,))
    refused("denied", intern.save, seen)
    refused("denied", intern.change, "helper", cards=[Card(name="triage"), Card(name="billing")])
    assert intern.change("helper", cards=[Card(name="triage")]) == 2
    assert personas.get("helper") == replace(HELPER, cards=(Card(name="triage"), BILLING), version=2)
    refused("denied", Personas(run, "acme", by="agent:outsider").get, "helper")
    team = Dispatcher(run, "acme")
    team.enrol(lambda turn: [card.name for card in turn.persona.cards], name="intern", persona="helper")
    team.submit("intern")
    assert team.step().result == ["triage"]


@only_sqlite
def test_an_agents_change_waits_for_a_person_and_a_shadows_never_happens(system, run):
    def author(turn):
        return turn.personas.save(HELPER)

    def attempt(run, role):
        team = Dispatcher(run, "acme")
        team.enrol(author, role=role)
        team.submit(author)
        return team.step()

    assert [attempt(run, role).status for role in ("shadow", "temporary")] == ["failed", "held"]
    (waiting,) = system.held()
    run.approve(waiting.id, actor=HUMAN)
    assert Personas(system, "acme").names() == []
    assert attempt(system.boot("agent"), "temporary").result == 1
    assert Personas(system, "acme").history("helper")[0].actor == "agent:author"


@only_sqlite
def test_personas_vote_and_the_policy_settles_a_clash(system, run):
    personas = Personas(run, "acme")
    choices = {"bold": "ship", "eager": "ship", "wary": Ballot("wait", 0.9)}
    for name in choices:
        personas.save(Persona(name=name))
        refused("invalid", personas.vote, "plan", str, among=["bold", name, "idle"])
        personas.activate(name)

    def choose(persona):
        return choices[persona.name]

    undecided = personas.vote("plan", choose)
    assert (undecided.record, len(undecided.held), system.memory("acme").get("plan")) == (None, 3, None)
    refused("conflict", personas.vote, "plan", lambda persona: "stop")
    run.policies.adopt("competing", actor=HUMAN)
    settled = personas.vote("plan", choose)
    assert (settled.record.value, settled.record.trust, settled.held) == ("ship", "reported", ())
    assert personas.vote("tie", choose, among=["bold", "wary"]).record is None
    run.policies.adopt(system.policies.check("competing").replace('"majority"', '"confidence"'), actor=HUMAN)
    assert personas.vote("plan", choose).record.value == system.memory("acme").get("plan").value == "wait"


def test_an_export_carries_the_persona_and_none_of_its_owners_memory(system, run, s, personas, monkeypatch):
    s.observe("Ada lives at 12 Mill Lane")
    learnt = replace(BRIEF, record="rec_1", sources=(Source(quote="keep it short, Mill Lane is loud", position=5),))
    signed = personas.export(replace(HELPER, identity={"name": "Ada", "facts": "Mill Lane"}, preferences=(learnt,)))
    assert signed == personas.export("helper")
    assert not [word for word in ("Mill Lane", "rec_1", "acme", run.id) if word in signed.to_json()]
    refused("denied", Personas(run, "acme", by="agent:buyer").export, "helper")
    Path("helper.json").write_text(signed.to_json(), encoding="utf-8")
    Path("altered.json").write_text(signed.to_json().replace("up to 50", "up to 5000"), encoding="utf-8")
    monkeypatch.setenv("TENURE_KEY_FILE", "other.key")
    with tenure.init("other.db") as other, other.boot("app") as there:
        theirs = Personas(there)
        refused("bad_signature", theirs.import_file, "altered.json")
        refused("unknown_key", theirs.import_file, "helper.json", keys=[other.sign(1, purpose="any").key])
        assert [theirs.import_file("helper.json", keys=[signed.key]).changed for _ in range(2)] == [True, False]
        assert (theirs.get("helper"), theirs.active(), other.memory("default").list()) == (HELPER, [], [])
        assert theirs.history("helper")[0].payload["origin"]["system_id"] == system.id


@pytest.mark.parametrize("only", [{}, {"session_id": "persona:helper"}])
def test_an_erasure_reaches_a_persona(system, run, personas, only):
    personas.activate("helper")
    held(Personas(run, "acme", by="agent:buyer").change, "helper", preferences=[])
    run.erase("acme", actor=HUMAN, reason="Asked", **only)
    assert (personas.names(), personas.active(), system.held()) == ([], [], [])
    system.export("ledger.jsonl")
    assert not [word for word in ("helper", "Sort tickets") if word in Path("ledger.jsonl").read_text(encoding="utf-8")]
    assert personas.save(HELPER) == 1


@only_sqlite
def test_the_commands(cli, personas):
    Path("card.yaml").write_text('name: triage\ngoal: "Sort \\e[2J fast"\n', encoding="utf-8")
    assert cli("persona", "import", "card.yaml", "--name", "helper", "--scope", "acme", "--json")["version"] == 2
    assert [(each["name"], each["version"]) for each in cli("persona", "list", "--json")] == [("helper", 2)]
    assert cli("persona", "show", "helper@1", "--scope", "acme", "--json")["cards"][0]["goal"] == "Sort tickets"
    for command in ("show", "diff"):
        assert "fast" in cli("persona", command, "helper", "--scope", "acme")
        assert "\x1b" not in cli.out
    assert cli("persona", "diff", "helper@2", "helper", "--scope", "acme", "--json") == []
    exported = json.loads(cli("persona", "export", "helper@1", "--scope", "acme"))
    cli("persona", "export", "helper@1", "--scope", "acme", "--output", "out.json")
    assert json.loads(Path("out.json").read_text(encoding="utf-8")) == exported
    cli("persona", "import", "out.json", "--key", exported["key"])
    assert "Ada" in cli("persona", "show", "helper")
    assert cli("persona", "show", "--scope", "acme", "--json")["preferences"] == []
    assert "not signed" in cli("persona", "import", "card.yaml", "--key", exported["key"], status=1)
    assert "no persona" in cli("persona", "show", "nobody", status=1)
    cli("persona", "show", status=2)


@only_sqlite
def test_an_approved_change_is_not_called_a_call(cli, run, personas):
    theirs = Personas(run, "acme", by="agent:editor")
    first, _ = (held(theirs.change, "helper", identity={"name": name}) for name in ("Bo", "Cy"))
    assert "The same persona change now" in cli("review", "approve", first)
    assert "Approved 1 persona change." in cli("review", "approve", "--all")
