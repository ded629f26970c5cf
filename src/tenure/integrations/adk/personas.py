"""The plugin that serves each user by their persona."""

from __future__ import annotations

import asyncio

from google.adk.agents import InvocationContext
from google.adk.agents.context import Context
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin
from google.genai.types import ModelContent, Part

import tenure
from tenure.integrations._shared.personas import Router
from tenure.integrations.adk.whereabouts import Whereabouts
from tenure.personas import Persona
from tenure.personas.routing import Options, Routing

_TRANSFER = "transfer_to_agent"


class PersonaPlugin(BasePlugin):
    """Routes once a turn, and adds the persona to each request's instructions. List it before `TenurePlugin`.

    `agents` names agents that can transfer to one another. `models` names models of the agents' own provider.
    """

    def __init__(
        self,
        run: tenure.Run | None = None,
        *,
        persona: Persona | None = None,
        agents: Options | None = None,
        models: Options | None = None,
        name: str = "tenure_persona",
    ) -> None:
        super().__init__(name)
        self._whereabouts = Whereabouts(run, None, ())
        self._router = Router(persona, agents, models)
        self._routed: dict[str, Routing] = {}  # by invocation

    async def before_model_callback(self, *, callback_context: Context, llm_request: LlmRequest) -> LlmResponse | None:
        routing = self._routed.get(callback_context.invocation_id)
        if routing is None:
            parts = callback_context.user_content.parts if callback_context.user_content else None
            request = "\n".join(part.text for part in parts or () if part.text)
            conversation = self._whereabouts.conversation(callback_context)
            may_transfer = _TRANSFER in llm_request.tools_dict
            routing = await asyncio.to_thread(self._router.route, conversation, request, agent=may_transfer)
            self._routed[callback_context.invocation_id] = routing
            if routing.agent and routing.agent.name != callback_context.agent_name:
                transfer = Part.from_function_call(name=_TRANSFER, args={"agent_name": routing.agent.name})
                return LlmResponse(content=ModelContent(transfer))
        if routing.instructions:  # added here, where ADK no longer fills in {placeholders}
            llm_request.append_instructions([routing.instructions])
        if routing.model:
            llm_request.model = routing.model.name
        return None

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        self._routed.pop(invocation_context.invocation_id, None)

    async def on_run_error_callback(self, *, invocation_context: InvocationContext, error: Exception) -> None:
        self._routed.pop(invocation_context.invocation_id, None)
