"""The memory tools, as ADK takes them."""

from __future__ import annotations

from collections.abc import Iterable

from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_context import ToolContext

import tenure
from tenure.basics.names import Scope
from tenure.integrations._shared import chosen_tools
from tenure.integrations.adk.whereabouts import Whereabouts


def memory_tools(
    run: tenure.Run | None = None,
    *,
    names: Iterable[str] | None = None,
    actor: str | None = None,
    reads: Iterable[Scope] = (),
) -> list[FunctionTool]:
    """`recall`, `observe`, `remember`, `retract`, `decide` and `why`, or those in `names`.

    They act in the scope (app, user) of the running session, as `actor`, or else as the agent that calls them.
    With no `run`, they use that of the runner's `TenureSessionService`.
    """
    locate = Whereabouts(run, actor, reads).conversation
    return [
        FunctionTool(tool.function(locate, ("tool_context", ToolContext), is_async=True))
        for tool in chosen_tools(names)
    ]
