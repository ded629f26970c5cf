"""A LangGraph agent that is killed in the middle of an order, and doesn't order twice.

    python examples/langgraph_lunch.py "I am vegan. Order my lunch." --crash
    python examples/langgraph_lunch.py "Did that go through?"
    tenure why DECISION

The model is scripted, so it needs no key. `--model PROVIDER:NAME` takes a real one, with its LangChain package
installed and its key set.
"""

import argparse
import os
import re
import uuid
from pathlib import Path

import psutil
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

import tenure
from tenure.capabilities import current_call
from tenure.integrations.langgraph import TenureMiddleware, TenureSaver, memory_tools

KITCHEN = Path("orders.txt")  # the world outside, which no crash rolls back


@tool
def order_lunch(dish: str, runtime: ToolRuntime) -> str:
    """Orders a dish from the kitchen."""
    with KITCHEN.open("a", encoding="utf-8") as orders:
        orders.write(f"{current_call().id} {dish}\n")
    if runtime.config["configurable"]["crash"]:
        psutil.Process().kill()
    return f"The kitchen has the order for {dish}."


def ask_the_kitchen(call) -> tenure.Resolution:
    """Finds out what became of a call that a crash cut off."""
    if KITCHEN.exists() and call.id in KITCHEN.read_text(encoding="utf-8"):
        return tenure.Resolution("ok", f"The kitchen has the order for {call.arguments['dish']}.")
    return tenure.Resolution("error", reason="The kitchen has no such order")


class ScriptedModel(BaseChatModel):
    """Stands in for a model: it goes only by the conversation, and makes a fresh id for every call."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _reply(self, messages) -> AIMessage:
        asked = [call["id"] for each in messages if each.type == "ai" for call in each.tool_calls]
        if asked != [each.tool_call_id for each in messages if each.type == "tool"]:
            raise ValueError("Every tool call must have its result.")  # as a provider would say
        heard = re.search(r"I am (\w+)", " ".join(each.text for each in messages if each.type == "human"))
        if heard is None:
            return AIMessage("What is your diet? Say: I am vegan.")
        plan = {
            "remember": {"key": "profile.diet", "value": heard[1], "quote": heard[0]},
            "decide": {"decision": f"Order a {heard[1]} bowl", "based_on": ["world_state:profile.diet"], "risk": "low"},
            "order_lunch": {"dish": f"a {heard[1]} bowl"},
        }
        done = {each.name: each.text for each in messages if each.type == "tool" and each.status == "success"}
        if messages[-1].type == "tool" and messages[-1].status == "error":
            return AIMessage(messages[-1].text)
        for name, arguments in plan.items():
            if name not in done:
                return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"call_{uuid.uuid4().hex}"}])
        return AIMessage(done["order_lunch"])


def whose(config) -> tuple[str, str]:
    return ("users", config["configurable"]["user"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", help="What the user says.")
    parser.add_argument("--crash", action="store_true", help="Kill the process once the kitchen has the order.")
    parser.add_argument("--model", help="A real model, as PROVIDER:NAME.")
    given = parser.parse_args()
    with tenure.open(os.environ.get("TENURE_STORE", "tenure.db"), create=True) as system, system.boot("lunch") as run:
        run.calls.recover(ask_the_kitchen)
        agent = create_agent(
            given.model or ScriptedModel(),
            [order_lunch, *memory_tools(run, scope=whose)],
            system_prompt="Remember the user's diet under profile.diet. Decide on a dish, at low risk; then order it.",
            middleware=[TenureMiddleware(run, scope=whose)],
            checkpointer=TenureSaver(run, scope=whose),
        )
        config = {"configurable": {"thread_id": "lunch", "user": "ana", "crash": given.crash}}
        print(agent.invoke({"messages": [("user", given.text)]}, config)["messages"][-1].text)
        for decision in system.memory(whose(config)).list("decision"):
            print(f"To see the grounds: tenure why {decision.id}")


if __name__ == "__main__":
    main()
