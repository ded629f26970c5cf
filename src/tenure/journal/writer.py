"""The one write path. Threads hand in work, and whichever leads commits all that is waiting at once."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from tenure.basics import crashpoints
from tenure.errors import Corrupt, Invalid, RunEnded, TenureError, Unavailable
from tenure.journal.view import Commit
from tenure.projections import runs, state
from tenure.projections.state import State
from tenure.storage.interface import ConnectionLost, Database, Head, HeadMoved, Reader, Transaction

T = TypeVar("T")

_LARGEST_GROUP = 256
_WARY_COMMITS = 16  # how many commits take the lock first, after another writer was seen


class _Job(msgspec.Struct, eq=False):
    """Work must have no effect outside the commit that it is given, since it may be run again."""

    work: Callable[[Commit], Any]
    run_id: str | None
    done: bool = False
    result: Any = None
    error: BaseException | None = None
    turn: threading.Lock | None = None
    # Commits that were sent and never answered: (last position, its leaf, result, error).
    unconfirmed: tuple[tuple[int, bytes, Any, BaseException | None], ...] = ()


class _Spoiled(Exception):
    """A job failed after it had written, so the group starts again without it."""


class Writer:
    def __init__(self, database: Database, read_clock: Callable[[], int]) -> None:
        self._database = database
        self._read_clock = read_clock
        self._mutex = threading.Lock()
        self._queue: list[_Job] = []
        self._leader: _Job | None = None
        # What held at the end of our last commit. It holds still if the head is the same.
        self._head: Head | None = None
        self._state = State()
        self._open_runs: set[str] = set()
        self._wary = 0

    def commit(self, work: Callable[[Commit], T], run_id: str | None) -> T:
        """Runs `work` in a commit of the open run, and returns once that is durable."""
        self._database.check_usable()
        if self._database.readonly:
            raise Invalid("This system was opened read-only. Open it without readonly=True to write.", code="readonly")
        job = _Job(work, run_id)
        try:
            with self._mutex:
                self._queue.append(job)
                if self._leader is None:
                    self._leader = job
                else:
                    job.turn = threading.Lock()
                    job.turn.acquire()
            if job.turn is not None:
                job.turn.acquire()
            while not job.done:
                self._commit_group(self._queue[:_LARGEST_GROUP])
        finally:
            if self._leader is job or not job.done:
                self._step_down(job)
        if job.error is not None:
            raise job.error
        result: T = job.result
        return result

    def _step_down(self, job: _Job) -> None:
        """Wakes those whose work is done, and the next leader. It also runs after a Ctrl-C."""
        with self._mutex:
            if self._leader is not job:
                self._queue = [each for each in self._queue if each is not job]
                return
            if len(self._queue) == 1:
                self._queue, self._leader = [], None
                return
            woken = [each for each in self._queue if each.done and each is not job]
            self._queue = [each for each in self._queue if not each.done and each is not job]
            self._leader = self._queue[0] if self._queue else None
            for each in (*self._queue[:1], *woken):  # the leader first, so that its sync overlaps their work
                if each.turn is not None:
                    each.turn.release()

    def _commit_group(self, jobs: list[_Job]) -> None:
        try:
            try:
                self._attempt(jobs)
            except (HeadMoved, _Spoiled, ConnectionLost) as setback:
                self._wary = _WARY_COMMITS if isinstance(setback, HeadMoved) else self._wary
                self._database.retrying(lambda: self._persist(jobs))
        except Exception as error:  # noqa: BLE001 - raised in each caller's own thread
            _fail(jobs, error)

    def _persist(self, jobs: list[_Job]) -> None:
        while jobs := [job for job in jobs if not job.done]:
            try:
                self._attempt(jobs)
            except HeadMoved:
                self._wary = _WARY_COMMITS
            except _Spoiled:
                pass

    def _attempt(self, jobs: list[_Job]) -> None:
        known, self._head = self._head, None
        if self._wary:
            self._wary -= 1
        if known is None:
            _resolve(self._database, jobs)  # what is there already needn't wait for the lock
            if all(job.done for job in jobs):
                return
        transaction = self._database.begin(None if self._wary else known)
        try:
            if transaction.head != known:
                self._catch_up(transaction, jobs)
                self._wary = _WARY_COMMITS if known else self._wary
            commit = Commit(transaction, self._state, self._read_clock(), self._open_runs)
            for job in jobs:
                if not job.done:
                    _run(job, commit)
            if commit.position == transaction.head[0]:
                if transaction.hopeful:  # only an append would prove that what the jobs read was current
                    raise HeadMoved
                head = transaction.head
            else:
                head = (commit.position, commit.now, commit.leaf)
                _send(commit, jobs)
            for job in jobs:
                job.done = True
            self._head, self._state, self._open_runs = head, commit.state, commit.open_runs
        finally:
            transaction.close()

    def _catch_up(self, transaction: Transaction, jobs: list[_Job]) -> None:
        """Learns what others wrote, and whether commits that were never answered took place."""
        if transaction.query("SELECT epoch FROM state") != [(self._state.epoch,)]:
            self._state, self._open_runs = state.load(transaction), set()
        if not self._state.eras:
            raise Corrupt(f"{self._database.label} has lost its settings. Run `tenure rebuild`.")
        _resolve(transaction, jobs)


def _send(commit: Commit, jobs: list[_Job]) -> None:
    """Commits. Until the answer comes, each job carries what is needed to find out later."""
    crashpoints.reach("append.before_commit")
    for job in jobs:
        job.unconfirmed += ((commit.position, commit.leaf, job.result, job.error),)
    try:
        commit.transaction.commit()
    except (HeadMoved, TenureError) as error:
        for job in () if isinstance(error, ConnectionLost) else jobs:  # any other error is an answer
            job.unconfirmed = job.unconfirmed[:-1]
        raise
    crashpoints.reach("append.after_commit")


def _resolve(reader: Reader, jobs: list[_Job]) -> None:
    for job in jobs:
        for position, leaf, result, error in job.unconfirmed:
            if reader.query("SELECT leaf FROM events WHERE position = ?", (position,)) == [(leaf,)]:  # law: DU-04
                job.done, job.result, job.error = True, result, error


def _run(job: _Job, commit: Commit) -> None:
    before = commit.position
    try:
        if job.run_id is not None and job.run_id not in commit.open_runs:
            _admit(commit, job.run_id)
        job.result, job.error = job.work(commit), None
    except (HeadMoved, Unavailable, Corrupt):
        raise
    except Exception as error:  # noqa: BLE001 - raised in the caller's own thread
        job.error = error
        if commit.position != before:  # law: DU-03
            if commit.transaction.hopeful:
                raise HeadMoved from None
            job.done = True
            raise _Spoiled from None


def _admit(commit: Commit, run_id: str) -> None:
    if commit.state.retired:
        raise RunEnded(
            "This store was retired, and takes no more writes. Use the one that replaced it.", code="retired"
        )
    rows = commit.reader.query("SELECT status FROM runs WHERE id = ?", (run_id,))
    status = rows[0][0] if rows else runs.LOST
    if status != runs.OPEN:  # law: RN-04
        fate = {runs.CLOSED: "shut down", runs.RECOVERED: "taken over", runs.LOST: "left behind by a restore"}
        raise RunEnded(f"The run {run_id} was {fate.get(status, status)}, and can write no more. Boot a new one.")
    commit.open_runs.add(run_id)


def _fail(jobs: list[_Job], error: Exception) -> None:
    for job in jobs:
        if job.done:
            continue
        job.done, job.error = True, error
        if job.unconfirmed:
            job.error = Unavailable(
                f"{error} The write may or may not have been committed: read before you repeat it.",
                code="outcome_unknown",
            )
        elif isinstance(error, TenureError) and len(jobs) > 1:  # each thread raises its own
            job.error = type(error)(str(error), code=error.code)
