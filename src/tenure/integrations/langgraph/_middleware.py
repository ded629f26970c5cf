"""`TenureMiddleware`: gates an agent's tool calls, and records what its model uses."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode

import tenure
from tenure.capabilities import Descriptor, ToolFailed
from tenure.integrations._shared import DEFAULT_ACTOR, Conversation, GatedCall, ToolGate, ToolOptions, is_memory_tool
from tenure.integrations.langgraph import _guard
from tenure.integrations.langgraph._calls import GraphCall
from tenure.integrations.langgraph._internals import checkpointer_of
from tenure.integrations.langgraph._pairing import paired
from tenure.integrations.langgraph._places import Places, ScopeChoice
from tenure.integrations.langgraph._saver import until_step_is_saved
from tenure.integrations.langgraph._usage import usage_of
from tenure.integrations.langgraph._waiting import await_, wait
from tenure.toolkit import Scope, brief


class TenureMiddleware(AgentMiddleware[Any, Any, Any]):
    """Give it to `create_agent` as the last middleware. In a graph of your own, use `tool_node` and `model`.

    `scope` is as for `TenureSaver`. `tools` has what you declare of each tool, by its name. A tool that the model's
    provider runs can't be gated, and is an error unless `ungoverned` has its name.
    """

    def __init__(
        self,
        run: tenure.Run,
        *,
        scope: ScopeChoice,
        actor: str = DEFAULT_ACTOR,
        reads: Iterable[Scope] = (),
        tools: Mapping[str, ToolOptions] | None = None,
        ungoverned: Iterable[str] = (),
    ) -> None:
        self._places = Places(run, scope, actor, reads)
        self._gate = ToolGate("langgraph", tools)
        self._ungoverned = _guard.names_in(ungoverned)
        self._described: dict[str, tuple[BaseTool, Descriptor]] = {}

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """A `ToolNode` whose calls pass the gate. The options are those of `ToolNode`."""
        key = options.get("messages_key", "messages")
        node = ToolNode(
            tools,
            wrap_tool_call=partial(self._call_tool, key),
            awrap_tool_call=partial(self._acall_tool, key),
            **options,
        )
        self._gate.refuse_misspelt(node.tools_by_name)
        return node

    def model(self, model: Runnable[Any, Any]) -> Runnable[Any, Any]:
        """The chat model, taking a list of messages. It sees only paired tool calls, and its usage is recorded."""
        bound = getattr(model, "kwargs", {}).get("tools") or ()
        self._refuse_ungoverned(each for each in bound if isinstance(each, dict) and not _is_function(each))

        def invoke(messages: Any, config: RunnableConfig) -> Any:
            return self._metered(model, config, lambda: model.invoke(_paired(messages), config))

        async def ainvoke(messages: Any, config: RunnableConfig) -> Any:
            return await self._ametered(model, config, lambda: model.ainvoke(_paired(messages), config))

        return RunnableLambda(invoke, ainvoke, name="tenure_model")

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        checked = self._checked(request)
        return self._metered(request.model, ensure_config(), lambda: handler(checked))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        checked = self._checked(request)
        return await self._ametered(request.model, ensure_config(), lambda: handler(checked))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        _require_innermost(handler)
        return self._call_tool("messages", request, handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        _require_innermost(handler)
        return await self._acall_tool("messages", request, handler)

    def _call_tool(self, key: str, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        if (call := self._graph_call(request, key)) is None:
            return handler(request)
        wait(until_step_is_saved(request.runtime.config))
        admitted = call.admit(may_pause=bool(checkpointer_of(request.runtime.config)))
        if not isinstance(admitted, GatedCall):
            return admitted
        try:
            with admitted.running(), _guard.admitted(request.runtime.config):
                output = handler(request)
        except BaseException as error:
            if (answer := call.fail(admitted, error)) is None:
                raise
            return answer
        return call.finish(admitted, output)

    async def _acall_tool(
        self, key: str, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        if (call := self._graph_call(request, key)) is None:
            return await handler(request)
        await await_(until_step_is_saved(request.runtime.config))
        may_pause = bool(checkpointer_of(request.runtime.config))
        admitting = asyncio.ensure_future(asyncio.to_thread(call.admit, may_pause=may_pause))
        try:
            admitted = await asyncio.shield(admitting)
        except asyncio.CancelledError:
            with suppress(Exception):
                if isinstance(unused := await admitting, GatedCall):
                    await asyncio.to_thread(unused.fail, ToolFailed("It was cancelled before it started."))
            raise
        if not isinstance(admitted, GatedCall):
            return admitted
        try:
            with admitted.running(), _guard.admitted(request.runtime.config):
                output = await handler(request)
        except BaseException as error:
            if (answer := await asyncio.shield(asyncio.to_thread(call.fail, admitted, error))) is None:
                raise
            return answer
        return await asyncio.shield(asyncio.to_thread(call.finish, admitted, output))

    def _graph_call(self, request: ToolCallRequest, key: str) -> GraphCall | None:
        """`None` for a tool that doesn't exist, so that nothing runs, and for one that passes the memory gate."""
        tool, state, runtime = request.tool, request.state, request.runtime
        if tool is None or is_memory_tool(getattr(tool, "func", None)):
            return None
        messages = state if isinstance(state, list) else state.get(key) if isinstance(state, dict) else None
        messages = messages or getattr(state, key, None) or ()
        task_id = runtime.execution_info.task_id if runtime.execution_info else ""
        conversation = self._places.of(runtime.config)
        return GraphCall(self._gate, conversation, self._describe(tool), request.tool_call, messages, task_id)

    def _describe(self, tool: BaseTool) -> Descriptor:
        known = self._described.get(tool.name)
        if known is None or known[0] is not tool:
            shape: Any = tool.tool_call_schema
            schema = shape if isinstance(shape, dict) else shape.model_json_schema() if tool.args_schema else None
            hints = {"destructive": True} if (tool.metadata or {}).get("destructiveHint") is True else {}
            known = self._described[tool.name] = tool, self._gate.describe(tool.name, tool.description, schema, **hints)
        return known[1]

    def _checked(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        self._refuse_ungoverned(each for each in request.tools if isinstance(each, dict))
        self._gate.refuse_misspelt([each.name for each in request.tools if isinstance(each, BaseTool)])
        return request.override(messages=paired(request.messages))

    def _refuse_ungoverned(self, providers_tools: Iterable[dict[str, Any]]) -> None:
        for tool in providers_tools:
            name = tool.get("name") or tool.get("type") or next(iter(tool), "")
            if name not in self._ungoverned:
                raise tenure.Invalid(
                    f"The tool {brief(name)} runs at the model's provider, where its calls can't be gated. "
                    f"Leave it out, or accept that with ungoverned=[{brief(name)}]."
                )

    def _metered(self, model: Any, config: RunnableConfig, ask: Callable[[], Any]) -> Any:
        conversation, started = self._places.of(config), time.perf_counter()
        try:
            response = ask()
        except Exception as error:
            with suppress(tenure.TenureError):  # the model's error is the one to see
                _record(conversation, model, None, started, error)
            raise
        _record(conversation, model, response, started, None)
        return response

    async def _ametered(self, model: Any, config: RunnableConfig, ask: Callable[[], Awaitable[Any]]) -> Any:
        conversation, started = self._places.of(config), time.perf_counter()
        try:
            response = await ask()
        except Exception as error:
            with suppress(tenure.TenureError):
                await asyncio.to_thread(_record, conversation, model, None, started, error)
            raise
        await asyncio.to_thread(_record, conversation, model, response, started, None)
        return response


def _record(conversation: Conversation, model: Any, response: Any, started: float, error: Exception | None) -> None:
    replies = response.result if isinstance(response, ModelResponse) else [response]
    usage = usage_of(model, replies, time.perf_counter() - started, error)
    conversation.write(lambda session: session.usage(**usage), conduct=True)


def _paired(messages: Any) -> Any:
    return messages if isinstance(messages, str) else paired(convert_to_messages(messages))


def _is_function(tool: dict[str, Any]) -> bool:
    """As the providers' packages spell a tool that the application runs."""
    return tool.get("type") in ("function", "custom") or bool(
        tool.keys() & {"input_schema", "parameters", "function_declarations", "toolSpec"}
    )


def _require_innermost(handler: Callable[..., Any]) -> None:
    """Middleware between the gate and the tool could change the call, or run it again."""
    if getattr(handler, "__module__", "") != ToolNode.__module__:
        raise tenure.Invalid("Other middleware handles tool calls after the gate. Put TenureMiddleware last.")
