"""This system's side of a border: its ledger, its run if it has one, and its keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import tenure
from tenure.audit.signing import required_signer
from tenure.basics import times
from tenure.basics.names import brief
from tenure.errors import Invalid
from tenure.journal.view import Commit, View
from tenure.ledger import types
from tenure.ledger.envelope import plain_payload
from tenure.ledger.notes import Signer
from tenure.runs.life import Life

T = TypeVar("T")

MOST_ROTATIONS = 8


class Home:
    def __init__(self, owner: tenure.System | tenure.Run) -> None:
        if not isinstance(owner, tenure.System | tenure.Run):
            raise Invalid(f"Give a Run, or a System if you only read; not {brief(owner)}.")
        self._owner = owner
        self._rotations: tuple[str, list[str]] = ("", [])

    @property
    def system(self) -> tenure.System:
        return self._owner.system if isinstance(self._owner, tenure.Run) else self._owner

    @property
    def run(self) -> tenure.Run:
        if not isinstance(self._owner, tenure.Run):
            raise Invalid("This is recorded, so it needs a run. Use Peers(run) in place of Peers(system).")
        return self._owner

    @property
    def life(self) -> Life:
        return self.run._life

    @property
    def now(self) -> int:
        """In whole seconds, as signatures count."""
        return self.system._journal.read_clock() // times.SECOND

    def read(self, work: Callable[[View], T]) -> T:
        journal = self.system._journal

        def attempt() -> T:
            with journal.view() as view:
                return work(view)

        return journal.database.retrying(attempt)

    def commit(self, work: Callable[[Commit], T]) -> T:
        return self.life.commit(work)

    def write(self, commit: Commit, event_type: str, payload: dict[str, Any], actor: str | None = None) -> int:
        """The event belongs to no session, so it is never erased, and must hold nothing that a user said."""
        return self.life.run.write(commit, event_type, payload, actor)

    def signer(self) -> Signer:
        return required_signer(self.read(lambda view: view.state))

    def rotations(self) -> list[str]:
        """The latest notes by which each key endorsed the next. A replaced key endorsed none, so they start there."""

        def find(view: View) -> list[str]:
            keys = view.state.keys
            if len(keys) > 1 and self._rotations[0] != keys[-1]:
                notes: list[str] = []
                for added in own_payloads(view, types.KEY_ADDED):
                    notes = [*notes, added["endorsement"]] if "endorsement" in added else []
                self._rotations = (keys[-1], notes[-MOST_ROTATIONS:])
            return self._rotations[1]

        return self.read(find)

    def sound_keys(self) -> list[str]:
        """The current key, and those that it was rotated from. One that was replaced may be in other hands."""
        return self.read(lambda view: view.state.keys)[-len(self.rotations()) - 1 :]


def own_payloads(view: View, event_type: str) -> list[Any]:
    """Of events that belong to no session, which the index finds without a look at the rest."""
    sql = "SELECT body FROM events WHERE session = 0 AND type = ? ORDER BY position"
    return [plain_payload(row[0]) for row in view.reader.query(sql, (event_type,))]
