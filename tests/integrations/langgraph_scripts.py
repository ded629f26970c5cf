"""Scripted models and small graphs for the LangGraph tests."""

import asyncio
import uuid
from typing import Any

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph

THREAD = {"configurable": {"thread_id": "chat"}}

both_ways = pytest.mark.parametrize("invoke", ["sync", "async"], indirect=True)


@pytest.fixture
def invoke(request):
    """Runs a graph, with a text as the user's message."""

    def call(graph, given, config=THREAD, **options):
        given = {"messages": [{"role": "user", "content": given}]} if isinstance(given, str) else given
        if getattr(request, "param", "sync") == "sync":
            return graph.invoke(given, config, **options)
        return asyncio.run(graph.ainvoke(given, config, **options))

    return call


class Script(BaseChatModel):
    """Makes its moves in order, and then says "done". A move is a message, an error, or calls as (name, arguments)."""

    moves: list[Any]
    seen: list[Any]

    @property
    def _llm_type(self):
        return "script"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.seen.append(messages)
        move = self.moves.pop(0) if self.moves else AIMessage("done")
        if isinstance(move, Exception):
            raise move
        if not isinstance(move, AIMessage):
            calls = [move] if isinstance(move, tuple) else move
            move = AIMessage("", tool_calls=[{"name": n, "args": a, "id": uuid.uuid4().hex} for n, a in calls])
        return ChatResult(generations=[ChatGeneration(message=move)])


def script(*moves):
    return Script(moves=list(moves), seen=[])


def one_node(node, saver, state=MessagesState):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(checkpointer=saver)


def echo(state):
    return {"messages": [AIMessage(f"re: {state['messages'][-1].content}")]}


def texts(state):
    return [message.content for message in state["messages"]]


def recorded(system, **filters):
    return [(p["role"], p["content"]) for _, _, p in system.payloads(event_type="session.message", **filters)]
