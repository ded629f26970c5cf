"""`TenureMemoryService`."""

import pytest
from google.adk.events import Event, EventActions
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.sessions import Session
from google.adk.tools import load_memory
from google.genai.types import UserContent

import tenure
from tenure.integrations.adk import TenureMemoryService
from tests.integrations.adk_scripts import OWNER, SCOPE, answers, call, runner_of, said, turn, wait
from tests.support import DENY_ALL, HUMAN, QUOTE, only_sqlite


@pytest.fixture
def memory(run):
    return TenureMemoryService(run)


def found(memory, query, **owner):
    return wait(memory.search_memory(**OWNER | owner, query=query)).memories


def kept(system):
    return [record.value for record in system.memory(SCOPE).list()]


def test_a_session_is_taken_in_once_as_observations_and_follows_deletes_and_rewinds(memory, system, run):
    events = [said("I keep bees", timestamp=86400), said("Lovely", "clerk"), said("I keep goats", invocation_id="2")]
    chat = Session(id="chat", **OWNER, events=events)
    wait(memory.add_session_to_memory(chat))
    position = system.events(last=1)[0].position
    wait(memory.add_session_to_memory(chat))
    assert system.events(position) == []
    best = found(memory, "bees")[0]
    assert (best.content.parts[0].text, best.author, best.timestamp[:10]) == ("I keep bees", "user", "1970-01-02")
    assert (best.custom_metadata["zone"], best.custom_metadata["trust"]) == ("observation", "reported")
    assert found(memory, "bees", user_id="bo") == []

    wait(memory.delete_memory(app_name="shop", user_id="bo", memory_id=best.id))
    assert "I keep bees" in kept(system)
    wait(memory.delete_memory(**OWNER, memory_id=best.id))
    chat.events += [Event(author="user", actions=EventActions(rewind_before_invocation_id="2")), said("And hens")]
    wait(memory.add_session_to_memory(chat))
    assert kept(system) == ["Lovely", "And hens"]
    run.erase(SCOPE, session_id="chat", actor=HUMAN, reason="Asked")
    assert found(memory, "hens") == []


@only_sqlite
def test_entries_and_facts_are_found_by_adks_own_tool(memory, run, system, clock):
    entry = MemoryEntry(content=UserContent("The price was high"), timestamp="2026-03-01T10:00:00Z")
    wait(memory.add_memory(**OWNER, memories=[entry], custom_metadata={"ttl": "1d"}))
    fact = run.session(scope=SCOPE).remember("price", 38, provenance=QUOTE)
    (told,) = answers(turn(runner_of(run, load_memory, memory=memory), call("load_memory", query="price")))
    assert {each.content.parts[0].text for each in told["result"].memories} == {"The price was high", "price: 38"}
    with pytest.raises(tenure.Invalid, match="not an observation"):
        wait(memory.delete_memory(**OWNER, memory_id=fact.id))
    clock.advance("2d")
    assert kept(system) == [38]


@only_sqlite
def test_nothing_passes_a_policy_that_denies_all(memory, run, system, caplog):
    run.policies.adopt(DENY_ALL, actor=HUMAN)
    wait(memory.add_events_to_memory(**OWNER, events=[said("I keep bees")]))
    with pytest.raises(tenure.Blocked):
        wait(memory.add_memory(**OWNER, memories=[MemoryEntry(content=UserContent("Goats"))]))
    assert kept(system) == [] and "not taken into memory" in caplog.text
