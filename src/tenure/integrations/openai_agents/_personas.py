"""`with_persona`: the agent that should take a turn, set up for its user."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from agents import Agent, RunContextWrapper

import tenure
from tenure.integrations._shared.personas import Models, Router, suits_of
from tenure.integrations.openai_agents._session import TenureSession
from tenure.personas import Persona
from tenure.toolkit import brief


async def with_persona(
    agents: Agent[Any] | Sequence[tuple[Agent[Any], Iterable[str]]],
    session: TenureSession,
    request: str,
    *,
    persona: Persona | None = None,
    models: Models | None = None,
) -> Agent[Any]:
    """A copy of the agent, with the persona in its instructions and the chosen model. Call it for each turn.

    To choose among agents, give pairs of an agent and what it suits.
    """
    if not isinstance(session, TenureSession):
        raise tenure.Invalid(f"with_persona takes a TenureSession, not {brief(session)}.")
    pairs = [(agents, ())] if isinstance(agents, Agent) else list(agents)
    if not all(isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], Agent) for pair in pairs):
        raise tenure.Invalid(f"Give one agent, or pairs of an agent and what it suits; not {brief(agents)}.")
    by_name = {agent.name: agent for agent, _ in pairs}
    if len(by_name) < len(pairs):
        raise tenure.Invalid("Two of the agents have the same name, so a choice couldn't be told apart. Rename one.")
    suits = None if isinstance(agents, Agent) else {agent.name: terms for agent, terms in pairs}
    routing = await asyncio.to_thread(Router(persona, suits, suits_of(models)).route, session._conversation, request)
    chosen = by_name[routing.agent.name] if routing.agent else pairs[0][0]

    async def instructions(context: RunContextWrapper[Any], _: Agent[Any]) -> str:
        return "\n\n".join(filter(None, (await chosen.get_system_prompt(context), routing.instructions)))

    model = models[routing.model.name][0] if models and routing.model else chosen.model
    return chosen.clone(instructions=instructions, model=model)
