"""`TenureSession` keeps the SDK's history as messages, and hides rather than removes."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from agents import Agent, RunConfig, Runner

import tenure
from tenure.integrations.openai_agents import TenureSession
from tenure.integrations.openai_agents._items import item_of, message_of
from tests.integrations.openai_scripts import says, script, turn
from tests.support import HUMAN, only_sqlite

CALL = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "a\x00b \ud83d"}
PICTURE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "low"}
ITEMS = [
    {"role": "user", "content": "Grüß dich'; DROP TABLE events; --"},
    {"role": "user", "content": [{"type": "input_text", "text": "a\nb"}, PICTURE, {"type": "input_text", "text": ""}]},
    {"type": "reasoning", "id": "rs_1", "summary": []},
    CALL,
    OUTPUT,
    {"type": "function_call_output", "call_id": "c2", "output": [PICTURE]},
    says("Hello").model_dump(exclude_unset=True),
    {"role": "narrator", "content": "A role that the SDK doesn't have"},
]


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


@pytest.fixture
def session(run):
    return TenureSession(run, "chat", scope="ana")


def test_every_kind_of_item_comes_back_equal_and_is_a_message(session, run, system):
    asyncio.run(session.add_items(ITEMS))
    assert asyncio.run(TenureSession(system.boot("other"), "chat", scope="ana").get_items()) == ITEMS
    messages = [(each.payload["role"], each.payload["content"]) for each in system.events(event_type="session.message")]
    assert messages[1:5] == [("user", "a\nb\n"), ("assistant", ""), ("assistant", ""), ("tool", OUTPUT["output"])]
    assert messages[6] == ("assistant", "Hello")


ODD_PARTS = [
    [],
    [None],
    [{"type": "input_text"}],
    [{"type": "input_text", "text": 3}],
    [{"text": 3}],
    {"text": "a"},
    None,
]
ODD_ITEMS = [
    *({"role": "user", "content": parts} for parts in ODD_PARTS),
    {"role": "user"},
    {"role": ["user"], "content": "a"},
    {"role": "user", "content": "a", "details": {"item": 1}},
    {"role": "user", "content": "a", "type": "function_call_output", "output": "b"},
    {},
    "text",
]


@pytest.mark.parametrize("item", ODD_ITEMS)
def test_an_odd_item_survives_its_translation(item):
    role, content, details = message_of(item)
    assert item_of({"role": role, "content": content} | ({"details": details} if details else {})) == item


def test_pop_and_clear_hide_and_only_erasure_removes(session, run, system):
    async def scenario():
        await session.add_items(said("one", "two", "three"))
        assert [await session.pop_item(), await session.pop_item()] == said("three", "two")
        await session.add_items(said("four"))
        assert await session.get_items() == await session.get_items(2) == said("one", "four")
        await session.clear_session()
        assert (await session.get_items(), await session.pop_item()) == ([], None)
        await session.add_items(said("five"))
        assert await session.get_items(9) == said("five")
        assert len(system.payloads(event_type="session.message")) == 5
        run.erase("ana", actor="human:dpo", reason="She asked")
        assert await session.get_items() == system.payloads(event_type="session.message") == []
        await session.add_items(said("six"))
        assert await session.get_items() == said("six")

    asyncio.run(scenario())


def test_racing_pops_each_get_another_item(session):
    async def scenario():
        await session.add_items(said(*"abcdef"))
        popped = await asyncio.gather(*(session.pop_item() for _ in range(7)))
        assert sorted(each["content"] if each else "" for each in popped) == ["", *"abcdef"]

    asyncio.run(scenario())


@only_sqlite
def test_limits_pages_and_other_conversations(run, system, monkeypatch):
    monkeypatch.setattr("tenure.integrations.openai_agents._session._PAGE", 4)
    session, texts = TenureSession(run, "chat", scope="a_b", session_settings={"limit": 3}), list("0123456789")

    async def scenario():
        await session.add_items(said(*texts))
        head = system.events(last=1)
        assert await session.get_items() == said(*"789")
        assert await session.get_items(0) == await session.get_items(-1) == []
        assert await TenureSession(run, "chat", scope="a_b").get_items() == said(*texts)
        assert await TenureSession(run, "chat", scope="a-b").get_items() == []
        assert await TenureSession(run, "other", scope="a_b").get_items() == []
        assert system.events(last=1) == head

    asyncio.run(scenario())


@only_sqlite
def test_bad_input_is_refused_and_nothing_is_half_written(session, run):
    with pytest.raises(tenure.Invalid, match="object is not a type"):
        asyncio.run(session.add_items([*said("fine"), {"role": "user", "content": "x", "extra": object()}]))
    assert asyncio.run(session.get_items()) == []
    with pytest.raises(tenure.Invalid, match="Give a run"):
        TenureSession("tenure.db", "chat", scope="ana")
    with pytest.raises(tenure.Invalid, match="scope"):
        TenureSession(run, "chat", scope="")


@only_sqlite
def test_the_applications_own_messages_are_history_too(session, run):
    own = run.session("chat", scope="ana")
    own.message("developer", "Be brief", details={"fields": ["tone"], "item": "B-7", "output_of": 3})
    own.message("auditor", "Not for the model")
    assert asyncio.run(session.get_items()) == [{"role": "developer", "content": "Be brief"}]


@only_sqlite
@pytest.mark.parametrize(("stored", "limit"), [([CALL], None), ([CALL, OUTPUT], 1)])
def test_the_model_sees_only_pairs(run, stored, limit):
    session, model = TenureSession(run, "chat", scope="ana", session_settings={"limit": limit}), script()
    asyncio.run(session.add_items([*said("Look"), *stored]))
    result = asyncio.run(Runner.run(Agent("a"), "Well?", session=session, run_config=RunConfig(model=model)))
    assert result.final_output == "Done."
    assert [item for item in model.last_call.input if "call_id" in item] == []


@only_sqlite
@pytest.mark.parametrize("streamed", [False, True])
def test_a_runner_goes_on_with_the_conversation(session, streamed):
    turn(Agent("a"), session, text="First", streamed=streamed)
    result = turn(Agent("a"), session, text="Second", streamed=streamed)
    assert [item["role"] for item in result.to_input_list()] == ["user", "assistant"] * 2
    assert asyncio.run(session.get_items()) == result.to_input_list()


def test_twice_the_turns_take_twice_the_bytes():
    def bytes_after(turns):
        exchange = [*said("A question. " * 10), says("An answer. " * 10).model_dump()]
        with tenure.init(f"{turns}.db") as system, system.boot("app") as run:
            for _ in range(turns // 10):
                asyncio.run(TenureSession(run, "chat", scope="ana").add_items(exchange * 10))
        return sum(path.stat().st_size for path in Path().glob(f"{turns}.db*"))

    assert 1.7 < bytes_after(2000) / bytes_after(1000) < 2.1


def test_a_missing_sdk_says_what_to_install():
    code = "import sys; sys.modules['agents'] = None; import tenure.integrations.openai_agents"
    assert (
        "pip install '.[openai-agents]'"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


@only_sqlite
def test_what_was_hidden_stays_so_when_the_applications_events_expire(run, clock):
    session = TenureSession(run, "hidden", scope="ana")
    for hide in (session.clear_session, session.pop_item):
        asyncio.run(session.add_items([{"role": "user", "content": "Forget this"}]))
        asyncio.run(hide())
    run.retention.adopt("events", "1d", actor=HUMAN)
    clock.advance("2d")
    run.retention.enforce()
    assert asyncio.run(session.get_items()) == []
