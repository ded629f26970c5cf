"""All that is taken from the SDK beyond its documented API."""

from __future__ import annotations

import copy
import json
import weakref
from typing import Any

from agents import Agent, FunctionTool, Handoff, RunContextWrapper
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool import (
    _DEFAULT_FAILURE_HANDLED_ATTR,
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval


async def run_bare(tool: FunctionTool, context: ToolContext[Any], arguments: str) -> Any:
    """Without the layer that turns its errors into text, which would pass for a result."""
    bare = set_function_tool_failure_error_function(copy.copy(tool), None)
    bare.timeout_seconds = None  # the governed copy keeps the time
    return await invoke_function_tool(function_tool=bare, context=context, arguments=arguments)


async def text_for(error: Exception, tool: FunctionTool, context: ToolContext[Any]) -> str | None:
    """What that layer would have told the model, or None if the error would have ended the run."""
    if not hasattr(tool.on_invoke_tool, "__agents_bind_function_tool__"):
        return None
    return await maybe_invoke_function_tool_failure_error_function(function_tool=tool, context=context, error=error)


def excuse_from_output_schema(context: ToolContext[Any]) -> None:
    setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)


async def needs_approval(tool: FunctionTool, context: RunContextWrapper[Any], arguments: Any, call_id: str) -> bool:
    """The SDK asks for approval of arguments that validation would change, and only the original tool can tell."""
    return (await evaluate_function_tool_approval(tool, context, json.dumps(arguments), call_id)).outcome != "invoke"


def agent_behind(tool: object) -> Agent[Any] | None:
    """The agent of a tool that `Agent.as_tool` made."""
    return getattr(tool, "_agent_instance", None)


def is_paused(context: ToolContext[Any]) -> bool:
    """Whether an agent that ran as this tool stopped for an approval, and will be called again to go on."""
    if context.tool_call is None:
        return False
    nested = peek_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context))
    return bool(getattr(nested, "interruptions", None))


def target_of(handoff: Handoff[Any, Any]) -> Any:
    return handoff._agent_ref and handoff._agent_ref()


def retarget(handoff: Handoff[Any, Any], agent: Agent[Any]) -> None:
    """A stored `RunState` finds its agents through this."""
    handoff._agent_ref = weakref.ref(agent)
