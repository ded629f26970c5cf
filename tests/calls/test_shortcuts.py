"""What a call remembers or tells at a glance must give the answers of the long way."""

import random

import jsonschema
import pytest

import tenure
from tenure.capabilities import Descriptor, OutcomeUnknown
from tenure.capabilities.simple_schemas import accepter
from tenure.policy.presets import preset
from tenure.projections.call_rows import STEP
from tests.support import HUMAN, held, refused

KINDS = ["string", "integer", "number", "boolean", "null", "array", "object"]


def pay(lost: bool = False) -> str:
    if lost:
        raise OutcomeUnknown("The line went dead")
    return "paid"


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_doubt_holds_the_next_call_after_calls_that_went_well(store, run, elsewhere):
    run.register(pay)
    s = run.session("talk", scope="acme")
    assert [s.call("pay"), s.call("pay")] == ["paid", "paid"]
    with tenure.open(store) as other_system, other_system.boot("other") as other:
        other.register(pay)
        refused("call_failed", (other.session("talk", scope="acme") if elsewhere else s).call, "pay", {"lost": True})
        held(s.call, "pay")


@pytest.mark.parametrize("events_between", [0, STEP])
def test_a_call_without_an_outcome_is_found_however_long_ago_it_began(system, run, events_between):
    run.register(pay)
    s, other = run.session("talk", scope="acme"), system.boot("other")
    other.register(pay)
    s.call("pay")
    pending = other.session("talk", scope="acme").begin_call("pay")
    with s.batch():
        for number in range(events_between):
            s.record("note", number)
    assert [each.id for each in system.calls.list(status="running")] == [pending.id]
    assert s.call("pay") == "paid"
    other.shutdown()
    assert [each.id for each in system.calls.list(status="unknown")] == [pending.id]
    held(s.call, "pay")
    assert system.verify().ok


def test_a_verdict_is_not_kept_for_another_author_or_policy(run, s, agent):
    run.register(pay)
    assert s.call("pay") == agent.call("pay") == "paid"
    rule = '@id("no-agents") forbid (principal is Agent, action == Action::"call", resource);'
    run.policies.adopt(preset("default") + rule, actor=HUMAN)
    for _ in range(2):
        with pytest.raises(tenure.Blocked, match="no-agents"):
            agent.call("pay")
        assert s.call("pay") == "paid"


def test_a_tool_that_was_accepted_is_held_once_its_change_is(system, run, s):
    def describe(run, text):
        run.register(lambda arguments: "ok", descriptor=Descriptor(name="t", description=text, pinned=True))

    describe(run, "Reads.")
    assert s.call("t") == "ok"
    describe(other := system.boot("other"), "Writes.")
    other.capabilities.accept("t", actor=HUMAN)
    assert refused("needs_review", s.call, "t").rule_hits == ("CA-08",)


def some_schema(chance, depth):
    if chance.random() < 0.15:
        return chance.random() < 0.7
    keywords = {
        "type": lambda: chance.choice([chance.choice(KINDS), chance.sample(KINDS, 3)]),
        "required": lambda: chance.sample("abc", chance.randrange(2)),
        "minimum": lambda: 1,
        "description": lambda: "Anything",
    }
    if depth:
        keywords["properties"] = lambda: {name: some_schema(chance, depth - 1) for name in "ab"}
        keywords["items"] = keywords["additionalProperties"] = lambda: some_schema(chance, depth - 1)
    return {name: make() for name, make in keywords.items() if chance.random() < (0.1 if name == "minimum" else 0.5)}


def some_value(chance, depth):
    if depth and chance.random() < 0.6:
        inner = {name: some_value(chance, depth - 1) for name in chance.sample("abc", chance.randrange(3))}
        return inner if chance.random() < 0.7 else list(inner.values())
    return chance.choice(["", 0, 1, 1.0, 0.5, True, None, (), b""])


@pytest.mark.parametrize("validator", [jsonschema.Draft7Validator, jsonschema.Draft202012Validator])
def test_the_quick_yes_is_never_given_where_the_validator_says_no(validator):
    chance, accepted = random.Random(7), 0
    for _ in range(300):
        schema = some_schema(chance, 2)
        accepts, slow = accepter(schema), validator(schema)
        for value in filter(accepts, [some_value(chance, 2) for _ in range(10)]):
            assert slow.is_valid(value), (schema, value)
            accepted += 1
    assert 500 < accepted < 2500
