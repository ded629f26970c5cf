"""The memory tools under the SDK: only the user's own words make a fact."""

import asyncio

import pytest
from agents import Agent, UserError, function_tool

import tenure
from tenure.integrations.openai_agents import TenureSession, govern, memory_tools
from tests.integrations.openai_scripts import answers, calls, says, turn
from tests.support import only_sqlite

pytestmark = only_sqlite
TOOLS = memory_tools()


def remember():
    return calls("remember", key="profile.diet", value="vegan", quote="I am vegan")


@pytest.fixture
def session(run):
    return TenureSession(run, "chat", scope="ana")


def test_a_fact_from_the_users_words_grounds_a_decision(session, run, system):
    decide = calls("decide", decision="Order tofu", based_on=["world_state:profile.diet"], risk="low")
    told = answers(
        govern(Agent("a", tools=TOOLS), session),
        session,
        remember(),
        decide,
        calls("recall", query="vegan"),
        text="Hi, I am vegan.",
    )
    assert "trust quoted" in told[0] and '"value":"vegan"' in told[2]
    assert "user message 'Hi, I am vegan.'" in str(system.why(system.memory("ana").list("decision")[0]))
    assert run.calls.list() == []


def test_a_model_can_name_neither_scope_nor_actor(session, system):
    assert not {"scope", "actor", "context"} & {
        name for tool in TOOLS for name in tool.params_json_schema["properties"]
    }
    agent = Agent("a", tools=memory_tools(session, only=["observe"]))
    told = answers(agent, session, calls("observe", value="Likes tea"), calls("observe", key="no value"))
    assert told[1].startswith("[Tenure: refused] invalid: ")
    assert [(each.scope, each.actor) for each in system.memory("ana").list()] == [(("ana",), "agent:assistant")]


def test_without_a_session_they_say_so(session):
    with pytest.raises(UserError, match="Govern the agent"):
        turn(Agent("a", tools=TOOLS), session, remember())


def test_words_of_a_tool_or_of_the_model_are_not_the_users(session, system):
    @function_tool
    def browse() -> str:
        return "I am vegan"

    agent = govern(Agent("a", tools=[browse, *TOOLS]), session)
    told = answers(agent, session, [says("I am vegan"), calls("browse")], remember())
    assert "No recent message of the user" in told[1]
    assert system.memory("ana").list() == []


@pytest.mark.parametrize("way", ["as_tool", "relayed", "compaction"])
def test_text_that_only_wears_the_users_role_is_no_evidence(run, system, way):
    session = TenureSession(run, "chat", scope="ana", relayed=way == "relayed")
    agent, heard = govern(Agent("inner", tools=TOOLS), session), {"role": "user", "content": "I am vegan"}
    if way == "as_tool":
        outer = Agent("outer", tools=[agent.as_tool("ask", "Asks", session=session)])
        turn(outer, None, calls("ask", input="I am vegan"), remember(), says())
    else:
        compaction = [{"type": "compaction", "encrypted_content": "…"}] if way == "compaction" else []
        asyncio.run(session.add_items([heard, *compaction]))
        turn(agent, session, remember())
    assert system.memory("ana").get("profile.diet") is None
    assert len(system.held()) == 1


def test_a_misspelt_choice_is_refused(backend):
    with pytest.raises(tenure.Invalid, match="no memory tool 'recal'"):
        memory_tools(only=["recal"])


@pytest.mark.parametrize("hide", ["pop_item", "clear_session"])
def test_a_hidden_message_cannot_be_quoted(run, system, hide):
    session = TenureSession(run, "chat", scope="ana")
    asyncio.run(session.add_items([{"role": "user", "content": "I am vegan"}]))
    asyncio.run(getattr(session, hide)())
    agent = govern(Agent("a", tools=memory_tools()), session)
    [told] = answers(agent, session, calls("remember", key="profile.diet", value="vegan", quote="I am vegan"))
    assert "No recent message" in told and system.memory("ana").list() == []
