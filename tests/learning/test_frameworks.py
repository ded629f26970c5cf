"""Under each real framework, with a scripted model: what is said in one conversation routes the next."""

import asyncio

import pytest

from tenure.learning import learn
from tests.learning.support import talk
from tests.support import only_sqlite

pytestmark = only_sqlite

SAID = "I love hiking and {braces}. Keep it short. Use bullet points."
ASKED = "Ideas for Sunday?"
CHOSEN = {"agent": "guide", "model": "small", "format": "bullet points"}


def check(system, scope, prompt):
    assert (
        prompt.startswith("Guide.") and '{"interest":"{braces}"}' in prompt and '{"format":"bullet points"}' in prompt
    )
    decisions = system.memory(scope).list("decision")
    assert {what: name for each in decisions for what, name in each.value.items() if what != "reason"} == CHOSEN
    assert [system.why(each).steps[1].events[0].payload["content"] for each in decisions] == [SAID] * len(decisions)
    return decisions


def test_adk(run, system):
    from google.adk import Agent

    from tenure.integrations.adk import PersonaPlugin, TenurePlugin
    from tests.integrations.adk_scripts import SCOPE, Script, runner_of, turn

    requests = []

    class Watched(Script):
        async def generate_content_async(self, llm_request, stream=False):
            requests.append(llm_request)
            async for response in super().generate_content_async(llm_request):
                yield response

    turn(runner_of(run), text=SAID)
    learn(run, SCOPE)
    root = Agent(name="clerk", model=Script(), sub_agents=[Agent(name="guide", model=Watched(), instruction="Guide.")])
    plugin = PersonaPlugin(agents={"clerk": [], "guide": ["hiking"]}, models={"large": [], "small": ["concise"]})
    events = turn(runner_of(run, root=root, plugins=[TenurePlugin(), plugin]), text=ASKED)
    assert (events[-1].author, [each.model for each in requests], root.model.seen) == ("guide", ["small"], [])
    assert len(check(system, SCOPE, requests[0].config.system_instruction)) == 3
    used = system.events(event_type="session.model_called", last=1)[0]
    assert used.payload["model"] == "small"
    misspelt = PersonaPlugin(agents={"clerk": [], "gide": ["hiking"]})
    with pytest.raises(Exception, match="agents has 'gide'"):  # ADK wraps a plugin's error
        turn(runner_of(run, root=root, plugins=[TenurePlugin(), misspelt]), text=ASKED)


def test_adk_leaves_a_confirmed_tool_with_its_agent_and_model(run):
    from google.adk import Agent
    from google.adk.tools import FunctionTool
    from google.genai.types import FunctionResponse, Part

    from tenure.integrations.adk import PersonaPlugin, TenurePlugin
    from tests.integrations.adk_scripts import Script, call, runner_of, turn

    def refund() -> str:
        return "Refunded"

    tools = [FunctionTool(refund, require_confirmation=True)]
    billing = Agent(name="billing", model=Script(moves=[call("refund")]), tools=tools)
    plugin = PersonaPlugin(agents={"clerk": [], "billing": ["refund"]}, models={"small": [], "large": ["refund"]})
    root = Agent(name="clerk", model=Script(), sub_agents=[billing])
    runner = runner_of(run, root=root, plugins=[TenurePlugin(), plugin])
    asked = [each for event in turn(runner, text="A refund, please") for each in event.get_function_calls()][-1]
    yes = FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
    assert turn(runner, text=[Part(function_response=yes)])[-1].author == "billing"
    assert [each.payload["model"] for each in run.system.events(event_type="session.model_called")] == ["large"] * 2


def test_a_shadow_is_routed_and_changes_nothing(run, system):
    from langchain.agents import create_agent

    from tenure.agents import Dispatcher
    from tenure.integrations.langgraph import PersonaMiddleware
    from tests.integrations.langgraph_scripts import script

    talk(run, SAID)
    learn(run, "ana")
    large, small = script(), script()
    persona = PersonaMiddleware(run, scope="ana", models={"large": (large, []), "small": (small, ["concise"])})

    def candidate(turn):
        create_agent(large, middleware=[persona]).invoke({"messages": [("user", turn.input)]})

    with Dispatcher(run, "ana") as team:
        team.enrol(candidate, role="shadow")
        team.submit(candidate, ASKED)
        team.run()
    assert (len(small.seen), system.memory("ana").list("decision")) == (1, [])


@pytest.mark.parametrize("asynchronous", [False, True])
def test_langgraph(run, system, asynchronous):
    from langchain.agents import create_agent
    from langgraph.graph import START, MessagesState, StateGraph

    from tenure.integrations.langgraph import PersonaMiddleware, TenureMiddleware, TenureSaver
    from tests.integrations.langgraph_scripts import THREAD, echo, one_node, script

    def weather() -> str:
        """Tells the weather."""
        return "dry"

    saver = TenureSaver(run, scope="ana")
    one_node(echo, saver).invoke({"messages": [("user", SAID)]}, {"configurable": {"thread_id": "earlier"}})
    learn(run, "ana")
    large, small = script(), script(("weather", {}))
    persona = PersonaMiddleware(run, scope="ana", models={"large": (large, []), "small": (small, ["concise"])})
    middleware = [persona, TenureMiddleware(run, scope="ana")]
    graph = StateGraph(MessagesState).add_node("clerk", echo)
    graph.add_node("guide", create_agent(large, [weather], system_prompt="Guide.", middleware=middleware))
    graph = graph.add_conditional_edges(START, persona.edge({"clerk": [], "guide": ["hiking"]})).compile(saver)
    given = {"messages": [("user", ASKED)]}
    state = asyncio.run(graph.ainvoke(given, THREAD)) if asynchronous else graph.invoke(given, THREAD)
    assert (state["messages"][-1].content, large.seen) == ("done", [])
    before_tool, after_tool = (messages[0].content for messages in small.seen)
    assert before_tool == after_tool
    assert len(check(system, "ana", before_tool)) == 3


def test_openai_agents(run, system):
    from agents import Agent, Runner

    from tenure.integrations.openai_agents import TenureSession, with_persona
    from tests.integrations.openai_scripts import script, turn

    clerk, guide = Agent("clerk"), Agent("guide", instructions=lambda context, agent: "Guide.")
    turn(clerk, TenureSession(run, "earlier", scope="ana"), text=SAID)
    learn(run, "ana")
    session, large, small = TenureSession(run, "chat", scope="ana"), script(), script()

    async def answer():
        models = {"large": (large, []), "small": (small, ["concise"])}
        agent = await with_persona([(clerk, []), (guide, ["hiking"])], session, ASKED, models=models)
        return await Runner.run(agent, ASKED, session=session)

    assert (asyncio.run(answer()).last_agent.name, large.calls, guide.model) == ("guide", (), None)
    assert len(check(system, "ana", small.calls[0].system_instructions)) == 3
