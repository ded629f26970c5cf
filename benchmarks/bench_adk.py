"""`TenureSessionService` against ADK's own `SqliteSessionService`."""

from __future__ import annotations

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from google.adk.events import Event
from google.adk.sessions import BaseSessionService, Session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai.types import Content, Part

import tenure
from benchmarks.harness import PAYLOAD, Result, rate_ratio
from tenure.integrations.adk import TenureSessionService

HISTORY = 10_000
OWNER = {"app_name": "assistant", "user_id": "user-1042"}


def conversation(count: int) -> list[Event]:
    """Turns of two messages, with ids as ADK's runner makes them."""
    events = []
    for _ in range(count // 2):
        invocation_id = f"e-{uuid.uuid4()}"
        for author, role in (("user", "user"), ("assistant", "model")):
            content = Content(role=role, parts=[Part(text=PAYLOAD)])
            events.append(Event(invocation_id=invocation_id, author=author, content=content))
    return events


async def filled(service: BaseSessionService, count: int) -> Session:
    session = await service.create_session(**OWNER)
    await service.append_events(session, conversation(count))
    session.events.clear()
    return session


async def appending(service: BaseSessionService, session: Session) -> float:
    events = conversation(100)
    started = time.perf_counter()
    for event in events:
        await service.append_event(session, event)
    return (time.perf_counter() - started) / len(events)


def loading(last: int | None, times: int) -> Callable[[BaseSessionService, Session], Awaitable[float]]:
    async def load(service: BaseSessionService, session: Session) -> float:
        config = GetSessionConfig(num_recent_events=last)
        started = time.perf_counter()
        for _ in range(times):
            loaded = await service.get_session(**OWNER, session_id=session.id, config=config)
            assert loaded and len(loaded.events) == (last or HISTORY)
        return (time.perf_counter() - started) / times

    return load


def measure(folder: Path) -> Iterator[Result]:
    our_file, their_file = folder / "adk-tenure.db", folder / "adk-own.db"
    theirs = SqliteSessionService(str(their_file))
    with asyncio.Runner() as loop:
        their_session = loop.run(filled(theirs, HISTORY))
        with tenure.init(our_file) as system, system.boot("bench") as run:
            our_session = loop.run(filled(TenureSessionService(run), HISTORY))
        mine, peer = (sum(each.stat().st_size for each in folder.glob(f"{f.name}*")) for f in (our_file, their_file))
        detail = f"{mine / HISTORY:,.0f} bytes against {peer / HISTORY:,.0f}, the empty store included"
        yield Result("ADK: disk for a 200-byte message, against SqliteSessionService", mine / peer, detail, at_most=1)

        with tenure.open(our_file) as system, system.boot("bench") as run:
            ours = TenureSessionService(run)
            for work, act, target in (
                ("loading the last 50 of 10,000 events", loading(50, 20), {"at_least": 10}),
                ("loading all 10,000", loading(None, 1), {}),
                ("durable appends", appending, {"at_least": 4}),
            ):
                yield rate_ratio(
                    f"ADK: {work}, against SqliteSessionService",
                    lambda act=act: loop.run(act(ours, our_session)),
                    lambda act=act: loop.run(act(theirs, their_session)),
                    **target,
                )
