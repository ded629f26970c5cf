"""Tenure for asyncio. Each call runs its synchronous twin on a worker thread, so the loop never blocks.

    async with await aio.open("tenure.db") as system, await system.boot("buyer") as run:
        async with await run.session(scope="acme") as s:
            await s.observe("Acme charges around 40 a unit")

The `await` before a call that opens an `async with` may be left out. What has no twin here, such as
`run.policies`, is reached with `asyncio.to_thread` and the object's `sync`.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager
from contextvars import copy_context
from functools import wraps
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

import tenure
from tenure.api import working_state
from tenure.basics.names import Scope
from tenure.calls import pending, running
from tenure.journal.search import EventFilters

__all__ = ["Memory", "Run", "Session", "System", "attach", "init", "open"]

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
W = TypeVar("W", bound="_Closing[Any]")


class _Twin(Generic[S]):
    def __init__(self, sync: S) -> None:
        self.sync = sync

    def __repr__(self) -> str:
        return f"<async {repr(self.sync)[1:]}"


class _Closing(_Twin[S]):
    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await asyncio.to_thread(self.sync.__exit__, kind, error, trace)  # type: ignore[attr-defined]


class _Opening(Awaitable[W]):
    """The result of a call that can be awaited, or entered with `async with`."""

    def __init__(self, make: Callable[[], W]) -> None:
        self._make = make

    def __await__(self) -> Generator[Any, None, W]:
        return asyncio.to_thread(self._make).__await__()

    async def __aenter__(self) -> W:
        self._opened = await self
        return self._opened

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self._opened.__aexit__(kind, error, trace)


def _threaded(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[_Twin[S], P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def call(self: _Twin[S], /, *args: P.args, **kwargs: P.kwargs) -> R:
        bound: Callable[P, R] = getattr(self.sync, method.__name__)  # an attached run overrides some
        return await asyncio.to_thread(bound, *args, **kwargs)

    return call


def _listed(
    method: Callable[Concatenate[S, P], Any],
) -> Callable[Concatenate[_Twin[S], P], Coroutine[Any, Any, list[tenure.Event]]]:
    """Loads all of the events on the worker thread, as a lazy result would read on the loop."""

    @wraps(method)
    async def call(self: _Twin[S], /, *args: P.args, **kwargs: P.kwargs) -> list[tenure.Event]:
        return await asyncio.to_thread(lambda: list(method(self.sync, *args, **kwargs)))

    return call


def _opener(
    method: Callable[Concatenate[S, P], R], twin: Callable[[R], W]
) -> Callable[Concatenate[_Twin[S], P], _Opening[W]]:
    @wraps(method)
    def call(self: _Twin[S], /, *args: P.args, **kwargs: P.kwargs) -> _Opening[W]:
        unwrapped = {name: given.sync if isinstance(given, _Twin) else given for name, given in kwargs.items()}
        return _Opening(lambda: twin(getattr(self.sync, method.__name__)(*args, **unwrapped)))

    return call


class Memory(_Twin[tenure.Memory]):
    get = _threaded(tenure.Memory.get)
    history = _threaded(tenure.Memory.history)
    list = _threaded(tenure.Memory.list)
    page = _threaded(tenure.Memory.page)
    validity = _threaded(tenure.Memory.validity)
    record = _threaded(tenure.Memory.record)
    why = _threaded(tenure.Memory.why)
    impact = _threaded(tenure.Memory.impact)
    recall = _threaded(tenure.Memory.recall)
    context = _threaded(tenure.Memory.context)


class State(_Twin[working_state.State]):
    get = _threaded(working_state.State.get)
    list = _threaded(working_state.State.list)


class SessionState(_Twin[working_state.SessionState]):
    get = _threaded(working_state.SessionState.get)
    list = _threaded(working_state.SessionState.list)
    put = _threaded(working_state.SessionState.put)
    delete = _threaded(working_state.SessionState.delete)


class PendingCall(_Closing[pending.PendingCall]):
    id = property(lambda self: self.sync.id)
    replayed = property(lambda self: self.sync.replayed)
    result = property(lambda self: self.sync.result)
    result_position = property(lambda self: self.sync.result_position)

    finish = _threaded(pending.PendingCall.finish)
    fail = _threaded(pending.PendingCall.fail)


class Session(_Closing[tenure.Session]):
    def __init__(self, sync: tenure.Session) -> None:
        super().__init__(sync)
        self.id, self.scope, self.actor, self.trace_id = sync.id, sync.scope, sync.actor, sync.trace_id
        self.role = sync.role
        self.memory = Memory(sync.memory)
        self.state = SessionState(sync.state)

    span_id = property(lambda self: self.sync.span_id)

    message = _threaded(tenure.Session.message)
    record = _threaded(tenure.Session.record)
    usage = _threaded(tenure.Session.usage)
    observe = _threaded(tenure.Session.observe)
    remember = _threaded(tenure.Session.remember)
    decide = _threaded(tenure.Session.decide)
    retract = _threaded(tenure.Session.retract)
    authorize = _threaded(tenure.Session.authorize)
    veto = _threaded(tenure.Session.veto)
    propose = _threaded(tenure.Session.propose)
    events = _listed(tenure.Session.events)
    close = _threaded(tenure.Session.close)

    async def call(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, idempotency_key: str | None = None
    ) -> Any:
        """An async tool runs on this loop. If this is cancelled, so is that tool, and its outcome is unknown."""
        waiter = running.Waiter(asyncio.get_running_loop())

        def work() -> Any:
            running.waiter.set(waiter)
            return self.sync.call(name, arguments, idempotency_key=idempotency_key)

        try:
            return await asyncio.wrap_future(running.on_a_thread(work))
        except asyncio.CancelledError:
            waiter.leave()
            raise

    begin_call = _opener(tenure.Session.begin_call, PendingCall)

    @asynccontextmanager
    async def batch(self, *, after: int | None = None) -> AsyncIterator[Self]:
        async with _entered(self.sync.batch(after=after)):
            yield self

    @asynccontextmanager
    async def span(self, name: str) -> AsyncIterator[Self]:
        async with _entered(self.sync.span(name)):
            yield self


@asynccontextmanager
async def _entered(manager: AbstractContextManager[object]) -> AsyncIterator[None]:
    """Enters and leaves on a worker thread, and gives this task the context variables that entering set."""
    outside, inside = copy_context(), copy_context()
    await asyncio.to_thread(inside.run, manager.__enter__)
    tokens = [each.set(value) for each, value in inside.items() if each not in outside or outside[each] is not value]
    error: BaseException | None = None
    try:
        yield
    except BaseException as raised:
        error = raised
        raise
    finally:
        for token in tokens:
            token.var.reset(token)
        await asyncio.to_thread(inside.run, manager.__exit__, type(error) if error else None, error, None)


class Run(_Closing[tenure.Run]):
    """Reading an attribute of an attached run that hasn't booted boots it on the loop. Open a session first."""

    id = property(lambda self: self.sync.id)
    app = property(lambda self: self.sync.app)
    process_id = property(lambda self: self.sync.process_id)
    boot_mode = property(lambda self: self.sync.boot_mode)
    recovered_from_run_id = property(lambda self: self.sync.recovered_from_run_id)
    dead_runs = property(lambda self: self.sync.dead_runs)
    inherited = property(lambda self: self.sync.inherited)
    startup_check = property(lambda self: self.sync.startup_check)
    system = property(lambda self: System(self.sync.system))

    session = _opener(tenure.Run.session, Session)
    register = _threaded(tenure.Run.register)
    recover = _threaded(tenure.Run.recover)
    abandon = _threaded(tenure.Run.abandon)
    approve = _threaded(tenure.Run.approve)
    approve_all = _threaded(tenure.Run.approve_all)
    reject = _threaded(tenure.Run.reject)
    settle = _threaded(tenure.Run.settle)
    erase = _threaded(tenure.Run.erase)
    apply_receipt = _threaded(tenure.Run.apply_receipt)
    rotate_key = _threaded(tenure.Run.rotate_key)
    replace_key = _threaded(tenure.Run.replace_key)
    retire = _threaded(tenure.Run.retire)
    shutdown = _threaded(tenure.Run.shutdown)


def _memory(method: Callable[Concatenate[S, P], tenure.Memory]) -> Callable[Concatenate[_Twin[S], P], Memory]:
    return lambda self, /, *args, **kwargs: Memory(method(self.sync, *args, **kwargs))


class System(_Closing[tenure.System]):
    def __init__(self, sync: tenure.System) -> None:
        super().__init__(sync)
        self.id = sync.id

    now = property(lambda self: self.sync.now)

    boot = _opener(tenure.System.boot, Run)
    memory = _memory(tenure.System.memory)
    status = _threaded(tenure.System.status)
    runs = _threaded(tenure.System.runs)
    run_info = _threaded(tenure.System.run_info)
    scopes = _threaded(tenure.System.scopes)
    sessions = _threaded(tenure.System.sessions)
    events = _listed(tenure.System.events)
    payloads = _threaded(tenure.System.payloads)
    record = _threaded(tenure.System.record)
    why = _threaded(tenure.System.why)
    impact = _threaded(tenure.System.impact)
    held = _threaded(tenure.System.held)
    proposal = _threaded(tenure.System.proposal)
    plan_erasure = _threaded(tenure.System.plan_erasure)
    scrub = _threaded(tenure.System.scrub)
    checkpoint = _threaded(tenure.System.checkpoint)
    sign = _threaded(tenure.System.sign)
    verify = _threaded(tenure.System.verify)
    inclusion_proof = _threaded(tenure.System.inclusion_proof)
    consistency_proof = _threaded(tenure.System.consistency_proof)
    rebuild = _threaded(tenure.System.rebuild)
    export = _threaded(tenure.System.export)
    backup = _threaded(tenure.System.backup)
    close = _threaded(tenure.System.close)

    def state(self, scope: Scope) -> State:
        return State(self.sync.state(scope))

    async def follow(self, after: int = 0, **filters: Unpack[EventFilters]) -> AsyncIterator[tenure.Event]:
        stop = threading.Event()
        events = self.sync.follow(after, stop=stop, **filters)
        try:
            while (event := await asyncio.to_thread(lambda: next(events, None))) is not None:
                yield event
        finally:
            stop.set()


def _system(function: Callable[P, tenure.System]) -> Callable[P, _Opening[System]]:
    return wraps(function)(lambda *args, **kwargs: _Opening(lambda: System(function(*args, **kwargs))))


def _attached(function: Callable[P, tenure.Run]) -> Callable[P, Run]:
    return wraps(function)(lambda *args, **kwargs: Run(function(*args, **kwargs)))


init = _system(tenure.init)
open = _system(tenure.open)
attach = _attached(tenure.attach)
