"""An agent on the OpenAI Agents SDK that is killed in the middle of an order, and doesn't order twice.

    python examples/openai_agents_lunch.py "I am vegan. Order my lunch." --crash
    python examples/openai_agents_lunch.py "Did that go through?"
    tenure why DECISION

The model is scripted, so it needs no key. `--model NAME` takes a real one, with OPENAI_API_KEY set.
"""

import argparse
import os
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

import psutil
from agents import Agent, RunConfig, RunContextWrapper, Runner, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

import tenure
from tenure.capabilities import current_call
from tenure.integrations.openai_agents import TenureSession, govern, memory_tools

KITCHEN = Path("orders.txt")  # the world outside, which no crash rolls back


@dataclass
class Visit:
    session: TenureSession
    crash: bool = False


@function_tool
def order_lunch(context: RunContextWrapper[Visit], dish: str) -> str:
    """Orders a dish from the kitchen."""
    with KITCHEN.open("a", encoding="utf-8") as orders:
        orders.write(f"{current_call().id} {dish}\n")
    if context.context.crash:
        psutil.Process().kill()
    return f"The kitchen has the order for {dish}."


def ask_the_kitchen(call) -> tenure.Resolution:
    """Finds out what became of a call that a crash cut off."""
    if KITCHEN.exists() and call.id in KITCHEN.read_text(encoding="utf-8"):
        return tenure.Resolution("ok", f"The kitchen has the order for {call.arguments['dish']}.")
    return tenure.Resolution("error", reason="The kitchen has no such order")


agent = govern(
    Agent(
        name="Lunch",
        instructions="Remember the user's diet under profile.diet. Decide on a dish, at low risk, and then order it.",
        tools=[order_lunch, *memory_tools()],
    ),
    lambda context: context.context.session,
)


def next_move(call):
    """Stands in for a model: it goes only by the conversation, and makes a fresh id for every call."""
    names = {item["call_id"]: item["name"] for item in call.input if item.get("type") == "function_call"}
    told = {names[item["call_id"]]: item["output"] for item in call.input if item.get("type") == "function_call_output"}
    heard = re.search(r"I am (\w+)", " ".join(item["content"] for item in call.input if item.get("role") == "user"))
    if heard is None:
        return [assistant_message("What is your diet? Say: I am vegan.", item_id=f"msg_{uuid.uuid4().hex}")]
    diet = heard[1]
    plan = {
        "remember": {"key": "profile.diet", "value": diet, "quote": heard[0]},
        "decide": {"decision": f"Order a {diet} bowl", "based_on": ["world_state:profile.diet"], "risk": "low"},
        "order_lunch": {"dish": f"a {diet} bowl"},
    }
    for name, arguments in plan.items():
        if name not in told:
            return [function_call(name, arguments, call_id=f"call_{uuid.uuid4().hex}")]
    return [assistant_message(told["order_lunch"], item_id=f"msg_{uuid.uuid4().hex}")]


def reply(run: tenure.Run, user: str, text: str, *, model: str | None = None, crash: bool = False) -> str:
    session = TenureSession(run, "lunch", scope=("users", user))
    waiter = agent.clone(model=model or ScriptedModel([ModelStep.respond(next_move)] * 4))
    config = RunConfig(tracing_disabled=True)
    return Runner.run_sync(waiter, text, session=session, context=Visit(session, crash), run_config=config).final_output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", help="What the user says.")
    parser.add_argument("--crash", action="store_true", help="Kill the process once the kitchen has the order.")
    parser.add_argument("--model", help="A real model's name.")
    given = parser.parse_args()
    with tenure.open(os.environ.get("TENURE_STORE", "tenure.db"), create=True) as system, system.boot("lunch") as run:
        run.calls.recover(ask_the_kitchen)
        print(reply(run, "ana", given.text, model=given.model, crash=given.crash))
        for decision in system.memory(("users", "ana")).list("decision"):
            print(f"To see the grounds: tenure why {decision.id}")


if __name__ == "__main__":
    main()
