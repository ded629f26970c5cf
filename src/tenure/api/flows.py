"""A batch or a span belongs to the thread or task that opened it, and not to all who share the session."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import msgspec

from tenure.gate.batch import Batch


class Flow(msgspec.Struct, frozen=True):
    batch: Batch | None = None
    span: tuple[str, str] | None = None  # its id, and its parent's


NO_FLOW = Flow()
current_flows: ContextVar[Mapping[object, Flow] | None] = ContextVar("tenure_flows", default=None)


def flow_of(session: object) -> Flow:
    return (current_flows.get() or {}).get(session, NO_FLOW)


def open_batch_of(session: object) -> Batch | None:
    batch = flow_of(session).batch
    return batch if batch is not None and batch.open else None


@contextmanager
def within(session: object, **change: Any) -> Iterator[None]:
    before = current_flows.get()
    current_flows.set({**(before or {}), session: msgspec.structs.replace(flow_of(session), **change)})
    try:
        yield
    finally:
        current_flows.set(before)
