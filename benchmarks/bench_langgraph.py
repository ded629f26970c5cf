"""LangGraph's store and checkpointer, against its own for SQLite."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import BaseStore
from langgraph.store.sqlite import SqliteStore

import tenure
from benchmarks.harness import PAYLOAD, Result, rate_ratio, seconds
from tenure.integrations.langgraph import TenureSaver, TenureStore

TURNS = 1000
_THREAD: Any = {"configurable": {"thread_id": "bench"}}


def measure(folder: Path) -> Iterator[Result]:
    yield from stores(folder)
    yield from threads(folder, TURNS)


def stores(folder: Path) -> Iterator[Result]:
    with (
        tenure.init(folder / "items.db") as system,
        system.boot("bench") as run,
        SqliteStore.from_conn_string(str(folder / "their-items.db")) as theirs,
    ):
        theirs.setup()
        ours, keys, namespace = TenureStore(run), map(str, itertools.count()), ("users", "ana")

        def puts(store: BaseStore) -> float:
            return seconds(lambda: store.put(namespace, next(keys), {"text": PAYLOAD}), 200)

        def gets(store: BaseStore) -> float:
            store.put(namespace, "read", {"text": PAYLOAD})
            return seconds(lambda: store.get(namespace, "read"), 1000)

        yield rate_ratio(
            "LangGraph store puts, against SqliteStore", lambda: puts(ours), lambda: puts(theirs), at_least=1.3
        )
        yield rate_ratio("LangGraph store gets, against SqliteStore", lambda: gets(ours), lambda: gets(theirs))


def threads(folder: Path, turns: int) -> Iterator[Result]:
    """Each store is closed before it is weighed, so that no write-ahead log is counted."""
    with SqliteSaver.from_conn_string(str(folder / "their-thread.db")) as theirs:
        their_time = _talk(theirs, turns)
    their_size = _size(folder, "their-thread.db")
    sizes, times = [], []
    for _ in range(2):
        with tenure.open(folder / "thread.db", create=True) as system, system.boot("bench") as run:
            times.append(_talk(TenureSaver(run, scope="ana"), turns))
        sizes.append(_size(folder, "thread.db"))
    yield Result(
        f"SqliteSaver's disk over ours, for a thread of {turns:,} turns",
        their_size / sizes[0],
        f"{their_size / 1e6:,.1f} MB against {sizes[0] / 1e6:,.1f} MB",
        at_least=20,
    )
    yield Result(
        f"The disk for {2 * turns:,} turns over that for {turns:,}",
        sizes[1] / sizes[0],
        f"{sizes[1] / 1e6:,.1f} MB against {sizes[0] / 1e6:,.1f} MB",
        at_most=2.1,
    )
    yield Result(
        f"SqliteSaver's time over ours, for those {turns:,} turns",
        their_time / times[0],
        f"{their_time:,.1f} s against {times[0]:,.1f} s; one round",
    )


def _talk(saver: BaseCheckpointSaver[Any], turns: int) -> float:
    graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": [AIMessage(PAYLOAD)]})
    chat = graph.add_edge(START, "model").compile(checkpointer=saver)
    started = time.perf_counter()
    for _ in range(turns):
        chat.invoke({"messages": [HumanMessage(PAYLOAD)]}, _THREAD)
    return time.perf_counter() - started


def _size(folder: Path, name: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(f"{name}*"))
