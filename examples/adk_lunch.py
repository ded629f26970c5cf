"""An agent on Google ADK that is killed in the middle of an order, and doesn't order twice.

    python examples/adk_lunch.py "I am vegan. Order my lunch." --crash
    python examples/adk_lunch.py "Did that go through?"
    tenure why DECISION

The model is scripted, so it needs no key. `--model NAME` takes a real one, with GOOGLE_API_KEY set.
"""

import argparse
import asyncio
import os
import re
import uuid
from pathlib import Path

import psutil
from google.adk import Agent, Runner
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import ToolContext
from google.genai.types import FunctionCall, ModelContent, Part, UserContent

import tenure
from tenure.capabilities import current_call
from tenure.integrations.adk import TenurePlugin, TenureSessionService, memory_tools

KITCHEN = Path("orders.txt")  # the world outside, which no crash rolls back


def order_lunch(dish: str, tool_context: ToolContext) -> str:
    """Orders a dish from the kitchen."""
    with KITCHEN.open("a", encoding="utf-8") as orders:
        orders.write(f"{current_call().id} {dish}\n")
    if tool_context.state.get("temp:crash"):
        psutil.Process().kill()
    return f"The kitchen has the order for {dish}."


def ask_the_kitchen(call) -> tenure.Resolution:
    """Finds out what became of a call that a crash cut off."""
    if KITCHEN.exists() and call.id in KITCHEN.read_text(encoding="utf-8"):
        return tenure.Resolution("ok", f"The kitchen has the order for {call.arguments['dish']}.")
    return tenure.Resolution("error", reason="The kitchen has no such order")


class ScriptedModel(BaseLlm):
    """Stands in for a model: it goes only by the conversation, and makes a fresh id for every call."""

    model: str = "scripted"

    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=ModelContent(self.next_move(llm_request.contents)))

    def next_move(self, contents) -> Part:
        parts = [part for content in contents for part in content.parts]
        told = {each.name: each.response for part in parts if (each := part.function_response)}
        said = " ".join(part.text or "" for content in contents if content.role == "user" for part in content.parts)
        if (heard := re.search(r"I am (\w+)", said)) is None:
            return Part(text="What is your diet? Say: I am vegan.")
        diet = heard[1]
        plan = {
            "remember": {"key": "profile.diet", "value": diet, "quote": heard[0]},
            "decide": {"decision": f"Order a {diet} bowl", "based_on": ["world_state:profile.diet"], "risk": "low"},
            "order_lunch": {"dish": f"a {diet} bowl"},
        }
        for name, arguments in plan.items():
            if name not in told:
                return Part(function_call=FunctionCall(id=f"call_{uuid.uuid4().hex}", name=name, args=arguments))
        return Part(text=told["order_lunch"].get("result") or told["order_lunch"]["error"])


async def chat(run: tenure.Run, text: str, *, model: str | None, crash: bool) -> None:
    agent = Agent(
        name="lunch",
        model=model or ScriptedModel(),
        instruction="Remember the user's diet under profile.diet. Decide on a dish, at low risk, and then order it.",
        tools=[order_lunch, *memory_tools()],
    )
    app = App(name="lunch", root_agent=agent, plugins=[TenurePlugin()])
    async with Runner(app=app, session_service=TenureSessionService(run), auto_create_session=True) as runner:
        async for event in runner.run_async(
            user_id="ana", session_id="today", new_message=UserContent(text), state_delta={"temp:crash": crash}
        ):
            if event.is_final_response() and event.content:
                print(*(part.text for part in event.content.parts if part.text))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", help="What the user says.")
    parser.add_argument("--crash", action="store_true", help="Kill the process once the kitchen has the order.")
    parser.add_argument("--model", help="A real model's name.")
    given = parser.parse_args()
    with tenure.open(os.environ.get("TENURE_STORE", "tenure.db"), create=True) as system, system.boot("lunch") as run:
        run.calls.recover(ask_the_kitchen)
        asyncio.run(chat(run, given.text, model=given.model, crash=given.crash))
        for decision in system.memory(("lunch", "ana")).list("decision"):
            print(f"To see the grounds: tenure why {decision.id}")


if __name__ == "__main__":
    main()
