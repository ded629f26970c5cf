"""A scripted model for the OpenAI Agents SDK. As a real one does, it makes a fresh id for every call."""

import asyncio
import uuid

import agents
from agents.testing import ScriptedModel, assistant_message, function_call

agents.set_trace_processors([])
agents.set_tracing_disabled(True)


def calls(name, arguments=None, **named):
    return function_call(name, arguments or named, call_id=f"call_{uuid.uuid4().hex}")


def says(text="Done."):
    return assistant_message(text, item_id=f"msg_{uuid.uuid4().hex}")


def script(*steps):
    """Each step is an output or a list of them. A last word is added."""
    return ScriptedModel([step if isinstance(step, list) else [step] for step in (*steps, says())])


def turn(agent, session, *steps, text="Go on.", streamed=False, **options):
    """Runs one turn in which the model takes those steps, and returns the result."""

    async def run():
        given = {"session": session, "run_config": agents.RunConfig(model=script(*steps)), **options}
        if not streamed:
            return await agents.Runner.run(agent, text, **given)
        result = agents.Runner.run_streamed(agent, text, **given)
        async for _ in result.stream_events():
            pass
        return result

    return asyncio.run(run())


def answers(agent, session, *steps, **options):
    """What the tools told the model in such a turn."""
    made = turn(agent, session, *steps, **options).new_items
    return [item.raw_item["output"] for item in made if item.type == "tool_call_output_item"]
