"""Records each call to the model, and passes every hook on to the agent's own."""

from __future__ import annotations

import asyncio
import time
from typing import Any
from weakref import WeakKeyDictionary

from agents import Agent, AgentHooks, ModelResponse, RunContextWrapper, TResponseInputItem

from tenure.integrations.openai_agents import _calls, _reruns
from tenure.integrations.openai_agents._session import SessionSource, session_from


class Hooks(AgentHooks[Any]):
    """Hooks, and not the SDK's tracing, since that can be switched off."""

    def __init__(self, source: SessionSource, own: AgentHooks[Any] | None) -> None:
        self._source = source
        self._started: WeakKeyDictionary[RunContextWrapper[Any], float] = WeakKeyDictionary()
        self.own: AgentHooks[Any] = own.own if isinstance(own, Hooks) else own or AgentHooks()
        for name in dir(AgentHooks()):
            if name.startswith("on_") and name not in vars(Hooks):
                setattr(self, name, getattr(self.own, name))

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        conversation = session_from(self._source, context)._conversation
        await asyncio.to_thread(_reruns.deliver_seen, conversation, input_items)
        await self.own.on_llm_start(context, agent, system_prompt, input_items)
        self._started[context] = time.perf_counter()

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        started, usage = self._started.pop(context, None), response.usage
        latency = None if started is None else time.perf_counter() - started
        _calls.begin_step(context)
        await session_from(self._source, context)._conversation.awrite(
            lambda session: session.usage(
                _model_name(agent),
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cached_tokens=usage.input_tokens_details.cached_tokens or 0,
                reasoning_tokens=usage.output_tokens_details.reasoning_tokens or 0,
                latency=latency,
            ),
            conduct=True,
        )
        await self.own.on_llm_end(context, agent, response)


def _model_name(agent: Agent[Any]) -> str:
    """A hook can't see the run's config, so for an agent that names no model the default would be a guess."""
    model = agent.model or "unspecified"
    name = getattr(model, "model", model)
    return name if isinstance(name, str) else type(model).__name__
