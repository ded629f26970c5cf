"""`TenureSession` against the OpenAI Agents SDK's own `SQLiteSession`. Both make each append durable."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from agents import SQLiteSession, set_tracing_disabled

import tenure
from benchmarks.harness import PAYLOAD, Result, rate_ratio, seconds
from tenure.integrations.openai_agents import TenureSession

HISTORY = 10_000
QUESTION = {"role": "user", "content": PAYLOAD}
ANSWER = {
    "id": "msg_0123456789abcdef0123456789abcdef",
    "type": "message",
    "role": "assistant",
    "status": "completed",
    "content": [{"type": "output_text", "text": PAYLOAD, "annotations": [], "logprobs": []}],
}


def measure(folder: Path) -> Iterator[Result]:
    set_tracing_disabled(True)
    with tenure.init(folder / "tenure.db") as system, system.boot("bench") as run, asyncio.Runner() as loop:

        def both(name: str) -> tuple[TenureSession, SQLiteSession]:
            return TenureSession(run, name, scope="s"), SQLiteSession(name, folder / "agents.db")

        def timed(work: Callable[[], Awaitable[object]], times: int) -> float:
            async def repeat() -> float:
                started = time.perf_counter()
                for _ in range(times):
                    await work()
                return (time.perf_counter() - started) / times

            return loop.run(repeat())

        def appends(session: TenureSession | SQLiteSession) -> float:
            async def exchange() -> None:
                await session.add_items([QUESTION])
                await session.add_items([ANSWER])

            return timed(exchange, 100) / 2

        ours, theirs = both("appends")
        s = run.session("events", scope="s")
        yield rate_ratio(
            "OpenAI Agents appends, against `SQLiteSession`", lambda: appends(ours), lambda: appends(theirs), at_least=1
        )
        yield rate_ratio(
            "One durable event, against an append to `SQLiteSession`",
            lambda: seconds(lambda: s.record("note", PAYLOAD), 200),
            lambda: appends(theirs),
            at_least=1.3,
        )
        theirs.close()

        ours, theirs = both("history")
        for _ in range(HISTORY // 100):
            for session in (ours, theirs):
                loop.run(session.add_items([QUESTION, ANSWER] * 50))
        assert loop.run(ours.get_items()) == loop.run(theirs.get_items())
        yield rate_ratio(
            f"OpenAI Agents loads of all {HISTORY:,} items, against `SQLiteSession`",
            lambda: timed(ours.get_items, 3),
            lambda: timed(theirs.get_items, 3),
            at_least=1,
        )
        yield rate_ratio(
            "OpenAI Agents loads of the last 50, against `SQLiteSession`",
            lambda: timed(lambda: ours.get_items(50), 100),
            lambda: timed(lambda: theirs.get_items(50), 100),
        )
        theirs.close()
