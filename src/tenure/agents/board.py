"""An app's unfinished tasks in one scope: a replay of one session, which all of the app's dispatchers share."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from tenure import Conflict, Event, NotFound, Run
from tenure.agents import tasks
from tenure.agents.tasks import Task
from tenure.basics.names import Scope, brief

Entry: TypeAlias = tuple[str, dict[str, Any]]  # an event's type and payload


class Board:
    def __init__(self, run: Run, scope: Scope) -> None:
        self._system = run.system
        self._session = run.session(f"dispatch:{run.app}", scope=scope)
        self._lock = threading.RLock()
        self._open: dict[int, Task] = {}
        self._position = 0
        self.scope = self._session.scope

    def unfinished(self) -> list[Task]:
        with self._lock:
            self._catch_up()
            return list(self._open.values())

    def write(self, decide: Callable[[list[Task]], Iterable[Entry]]) -> list[Event]:
        """Commits what `decide` makes of the unfinished tasks. If another wrote first, it is asked again."""
        with self._lock:
            while True:
                entries = list(decide(self.unfinished()))
                if not entries:
                    return []
                # With this in each event, a start needn't replay the years before the oldest unfinished task.
                mark = {"open_since": min(self._open, default=self._position + 1)}
                try:
                    with self._session.batch(after=self._position):
                        written = [self._session.record(kind, payload | mark) for kind, payload in entries]
                except Conflict:
                    known = self._position
                    self._catch_up()
                    if self._position == known:
                        raise
                else:
                    return written

    def story(self, task_id: int) -> list[Event]:
        """A task's events, from its submission to its end."""
        first = self._submission(task_id)
        if first is None:
            raise NotFound(f"There is no task {brief(task_id)} in this scope, or it was erased.")
        story = [first]
        for event in self._events(task_id):
            if _task_of(event) == task_id:
                story.append(event)
                if event.event_type == tasks.FINISHED:
                    break
        return story

    def reread(self, task: Task) -> Task | None:
        """The task as submitted, with an input that nobody else has had their hands on; `None` once erased."""
        event = self._submission(task.id)
        return None if event is None else tasks.submitted(event)

    def close(self) -> None:
        self._session.close()

    def _submission(self, task_id: object) -> Event | None:
        if type(task_id) is not int or not 0 < task_id < 2**62:
            return None
        found = self._events(task_id - 1, before=task_id + 1, event_type=tasks.SUBMITTED)
        return next((event for event in found if not event.erased), None)

    def _catch_up(self) -> None:
        events = iter(self._events(max(self._position - 1, 0)) if self._position else ())
        known = next(events, None)
        if known is None or known.position != self._position or known.erased:  # the first read, or an erasure
            self._open, self._position = {}, 0
            events = iter(self._events(self._open_since() - 1))
        for event in events:
            self._position = event.position
            if event.event_type == tasks.SUBMITTED and not event.erased:
                self._open[event.position] = tasks.submitted(event)
            elif task := self._open.get(_task_of(event)):
                task = self._open[task.id] = tasks.after(task, event)
                if task.finished:
                    del self._open[task.id]

    def _open_since(self) -> int:
        last = next(iter(self._events(0, last=1, event_type="dispatch.*")), None)
        return 1 if last is None else last.position if last.erased else int(last.payload["open_since"])

    def _events(self, after: int, **options: Any) -> Iterable[Event]:
        return self._system.events(after, scope=self.scope, session_id=self._session.id, **options)


def _task_of(event: Event) -> int:
    ours = event.event_type.startswith("dispatch.") and not event.erased
    return int(event.payload.get("task", 0)) if ours else 0
