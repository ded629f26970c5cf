"""From three conversations to a persona, to a routed answer, and back to the user's words.

python examples/learn_and_route.py                                   # with no model
python examples/learn_and_route.py http://localhost:8080/v1 MODEL    # with one
"""

import sys
import tempfile
from pathlib import Path

import tenure
from tenure.learning import Endpoint, learn
from tenure.personas import route

CONVERSATIONS = [
    ["Hi, I'm Ana. I love cooking.", "Can you put this week's meals in a table?"],
    ["My brother loves golf. I can't stand it.", "Show the train times as a table."],
    ["I've gone off cooking, to be honest. I'm really into hiking now.", "Put these routes in a table. Keep it short."],
]
IDEAS = {
    "general": ("Read in the park", "2 h"),
    "chef": ("Bake a sourdough loaf", "5 h"),
    "guide": ("Walk the coast path", "4 h"),
}


def answer(agent, layout):
    """Stands where your agent would, with `routing.instructions` in its system prompt."""
    idea, takes = IDEAS[agent]
    return f"| Idea | Takes |\n|---|---|\n| {idea} | {takes} |" if layout == "table" else f"{idea} ({takes})."


def main(store, model=None):
    with tenure.init(store) as system, system.boot("assistant") as run:
        for conversation in CONVERSATIONS:
            with run.session(scope="ana") as s:
                for text in conversation:
                    s.message("user", text)
                    s.message("assistant", "Of course.")

        learnt = learn(run, "ana", model=model)
        print(f"{learnt.persona.name}: {learnt.findings} findings kept, {learnt.dropped} dropped")
        for each in learnt.persona.preferences:
            print(f"  {each.kind}: {each.value} ({'stated' if each.stated else 'inferred'})")

        with run.session(scope="ana", actor="agent:router") as s:
            request = s.message("user", "What should I do on Sunday?")
            routing = route(
                s, learnt.persona, request, agents={"general": [], "chef": ["cooking"], "guide": ["hiking"]}
            )
            reply = answer(routing.agent.name, routing.format and routing.format.name)
            s.message("assistant", reply)
        print(f"\n{reply}\n\n{system.why(routing.agent.decision)}")


if __name__ == "__main__":
    endpoint = (
        Endpoint(*sys.argv[1:3], timeout="10m", options={"temperature": 0, "max_tokens": 600}) if sys.argv[2:] else None
    )
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "tenure.db"), endpoint)
