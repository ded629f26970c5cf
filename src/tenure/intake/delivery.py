"""Putting what was read to the gate, less what the store has already."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from typing import Any, Literal, TypedDict, Unpack

import msgspec

import tenure
from tenure.basics import times
from tenure.basics.files import PathLike
from tenure.basics.names import Scope, brief, parse_scope, scope_text
from tenure.errors import Blocked, Conflict, Invalid, NeedsReview
from tenure.intake.formats import ADK, MEM0, TABLE, read_file
from tenure.intake.parcel import Item, Parcel, Problem
from tenure.ledger import values
from tenure.memory.proposal import OBSERVATION, WORLD_STATE
from tenure.memory.provenance import CORE_FIELDS, lacking

SESSION = "import"
_PER_COMMIT = 500


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """Each entry that was `read` is counted once: `added`, `known` already, `expired`, `held` or `refused`.

    `unreadable` counts the lines that gave no entry. For ADK's files the `zone` is `sessions`, and each is an entry.
    In a dry run, `added` is what would be put to the gate.
    """

    file: str
    format: str
    zone: str
    dry_run: bool
    scopes: tuple[tuple[str, ...], ...]
    read: int
    added: int
    known: int
    expired: int
    held: int
    refused: int
    unreadable: int
    problems: tuple[Problem, ...]
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems


class Options(TypedDict, total=False):
    """`provenance` makes a table's rows facts. With `supersede`, one replaces the value that its key has.

    With `by_user`, each of Mem0's users gets a scope below the given one.
    """

    provenance: Mapping[str, Any] | None
    supersede: bool
    by_user: bool
    generation: int


def plan_import(system: tenure.System, file: PathLike | Parcel, *, scope: Scope, **options: Unpack[Options]) -> Summary:
    """A dry run of `import_file`. It writes nothing, so the gate isn't asked."""
    delivery = _Delivery(system, file, scope, **options)
    for name in delivery.by_scope:
        delivery.counts["added"] += len(delivery.new_items(name))
    return delivery.summary(dry_run=True)


def import_file(
    run: tenure.Run,
    file: PathLike | Parcel,
    *,
    scope: Scope,
    actor: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Unpack[Options],
) -> Summary:
    """Imports a path, or what `read_file` made of one. If it is interrupted, running it again finishes it."""
    delivery = _Delivery(run.system, file, scope, **options)
    for name in delivery.by_scope:
        if not (items := delivery.new_items(name)):
            continue
        with run.session(SESSION, scope=name, actor=actor) as session:
            for start in range(0, len(items), _PER_COMMIT):
                with session.batch():
                    for item in items[start : start + _PER_COMMIT]:
                        delivery.write(session, item)
                if progress:
                    progress(delivery.counts.total(), len(delivery.parcel.items))
    return delivery.summary(dry_run=False)


class _Delivery:
    def __init__(
        self,
        system: tenure.System,
        file: PathLike | Parcel,
        scope: Scope,
        *,
        provenance: Mapping[str, Any] | None = None,
        supersede: bool = False,
        by_user: bool = False,
        generation: int = 3,
    ) -> None:
        parcel = self.parcel = file if isinstance(file, Parcel) else read_file(file)
        if parcel.format == ADK:
            raise Invalid(f"{parcel.name} holds ADK's sessions. Use tenure.integrations.adk.import_sessions.")
        self._provenance = None if provenance is None else _stated(provenance, parcel)
        if supersede and provenance is None:
            raise Invalid("Superseding is for facts: an observation always replaces the last of its key.")
        self._system, self._supersede, self._generation = system, supersede, generation
        self._zone = OBSERVATION if provenance is None else WORLD_STATE
        self._last_wins = supersede or provenance is None
        self._now = times.from_datetime(system.now)
        self._problems, self._warnings = list(parcel.problems), list(parcel.warnings)
        # Of the content and not the bytes, so that it is the same however the file was saved.
        content = [[each.key, each.value, each.start, each.end] for each in parcel.items]
        self._digest = sha256(b"".join(_fingerprint(each) for each in content)).hexdigest()[:16]
        self.counts: Counter[Literal["added", "known", "expired", "held", "refused"]] = Counter()
        self.by_scope: defaultdict[tuple[str, ...], list[Item]] = defaultdict(list)
        own = parse_scope(scope_text(scope))
        for item in parcel.items:
            self.by_scope[item.scope or ((*own, item.user) if by_user and item.user else own)].append(item)
        if not by_user and len(users := {item.user for item in parcel.items} - {None}) > 1:
            self._warnings.append(f"The memories of {len(users)} users share one scope. --by-user keeps them apart.")

    def new_items(self, scope: tuple[str, ...]) -> list[Item]:
        """Those that are to be proposed, each key's in the order of their times. The rest are counted."""
        memory, by_key, new = self._system.memory(scope), defaultdict(list), []
        rivalled: list[str] = []
        waiting = {
            (each.key, _fingerprint(each.value)): each.id
            for each in self._system.held(scope)
            if each.zone == self._zone
        }
        for item in self.by_scope[scope]:
            if self._zone == OBSERVATION and self.parcel.format == TABLE and self._start(item) > self._now:
                cause = f"It starts in the future ({item.start}), and an observation is current at once."
                self._note("refused", item, f"{cause} Import it with --as facts, or again when it holds.")
            else:
                by_key[item.key].append(item)
        for key, items in by_key.items():
            history = [each for each in memory.history(key, zone=self._zone) if each.zone == self._zone]
            items = self._in_order(items)
            if self._last_wins and len({self._start(each) for each in items}) < len(items):
                rivalled.append(key)
            for item in items:
                if self._is_known(item, history, is_last=item is items[-1]) or self._is_outdated(item, history):
                    self.counts["known"] += 1
                    self._check_end(item, history)
                elif proposal_id := waiting.get((key, _fingerprint(item.value))):
                    self._note("held", item, f"It is still held for review, as {proposal_id}.")
                else:
                    new.append(item)
        if rivalled:
            self._warnings.append(
                f"Some keys have several values at once, and only the last stays current: {brief(rivalled, 200)}. "
                "For a set, give each value its own key."
            )
        return new

    def write(self, session: tenure.Session, item: Item) -> None:
        try:
            entry = self._entry(item)
            if self._supersede:
                entry["supersedes"] = self._rivals(session, item)
            self.counts["known" if session.propose(entry).position else "added"] += 1  # a new one has no position yet
        except NeedsReview as error:
            self._note("held", item, str(error))
        except Conflict:
            cause = f"The key {brief(item.key)} has another value at that time."
            advice = "Fix it with `tenure remember --corrects`." if self._supersede else "--supersede replaces it."
            self._note("refused", item, f"{cause} {advice}")
        except (Blocked, Invalid) as error:
            self._note("refused", item, str(error))

    def summary(self, *, dry_run: bool) -> Summary:
        counts = self.counts
        return Summary(
            file=self.parcel.name,
            format=self.parcel.format,
            zone=self._zone,
            dry_run=dry_run,
            scopes=tuple(self.by_scope),
            read=len(self.parcel.items),
            added=counts["added"],
            known=counts["known"],
            expired=counts["expired"],
            held=counts["held"],
            refused=counts["refused"],
            unreadable=len(self.parcel.problems),
            problems=tuple(self._problems),
            warnings=tuple(self._warnings),
        )

    def _note(self, outcome: Literal["held", "refused"], item: Item, cause: str) -> None:
        self.counts[outcome] += 1
        self._problems.append(Problem(item.where, cause))

    def _in_order(self, items: Sequence[Item]) -> list[Item]:
        """An observation can't be given an end in the past, so one that has ended is left out."""
        left = [each for each in items if self._zone == WORLD_STATE or _end(each) > self._now]
        self.counts["expired"] += len(items) - len(left)
        once: dict[bytes, Item] = {}
        for item in left:
            said = _fingerprint([item.value, item.start, item.end])
            if self._last_wins:  # of the values 1, 2, 1, it is the second 1 that counts
                once.pop(said, None)
            once.setdefault(said, item)
        self.counts["known"] += len(left) - len(once)
        return sorted(once.values(), key=self._start)

    def _start(self, item: Item) -> int:
        return self._now if item.start is None else times.start_of(item.start, "valid_from")

    def _is_known(self, item: Item, history: Sequence[tenure.Record], *, is_last: bool) -> bool:
        """An import never undoes what was done since: a retraction, or a newer value in place of an imported one."""
        value, is_fact = _fingerprint(item.value), self._zone == WORLD_STATE
        equal = [
            each
            for each in history
            if _fingerprint(each.value) == value
            and (not is_fact or item.start is None or times.from_datetime(each.valid_from) == self._start(item))
        ]
        read_before = any(_import_of(each) == self._digest for each in history)
        if equal and (read_before or not is_last or any(each.status == "retracted" for each in equal)):
            return True
        last_imported = [each.id for each in history if _import_of(each)][-1:]
        return any(
            _record_end(each) >= self._end_needed(item) if each.status == "standing" else each.id in last_imported
            for each in equal
        )

    def _is_outdated(self, item: Item, history: Sequence[tenure.Record]) -> bool:
        """Mem0 dates each change of a memory, so an older export is known for one."""
        if self.parcel.format != MEM0 or item.start is None:
            return False
        return any(
            _import_of(each) and each.at and times.from_datetime(each.at) > self._start(item) for each in history
        )

    def _check_end(self, item: Item, history: Sequence[tenure.Record]) -> None:
        """The gate takes a fact within an equal one for a repeat, so a row can't make one end sooner."""
        value = _fingerprint(item.value)
        if self._zone == WORLD_STATE and any(
            _import_of(each) not in (None, self._digest)
            and each.status == "standing"
            and _fingerprint(each.value) == value
            and (item.start is None or times.from_datetime(each.valid_from) == self._start(item))
            and _record_end(each) > _end(item)
            for each in history
        ):
            self._warnings.append(
                f"{item.where}: The stored fact {brief(item.key)} lasts past this valid_to, and was left so. "
                "To end it sooner, retract it and state it again with `tenure remember`."
            )

    def _end_needed(self, item: Item) -> int:
        return _end(item) if self._zone == WORLD_STATE else self._now

    def _rivals(self, session: tenure.Session, item: Item) -> list[str]:
        start, value = self._start(item), _fingerprint(item.value)
        return [
            each.id
            for each in session.memory.history(item.key)
            if each.zone == WORLD_STATE
            and each.status == "standing"
            and (item.start is None or times.from_datetime(each.valid_from) <= start)
            and start < _record_end(each)
            and (_fingerprint(each.value) != value or _record_end(each) < _end(item))
        ]

    def _entry(self, item: Item) -> dict[str, Any]:
        entry: dict[str, Any] = {"schema_version": self._generation, "zone": self._zone, "key": item.key}
        entry |= {"value": item.value, "confidence": item.confidence}
        origin = {"file": self.parcel.name, "format": self.parcel.format, "import": self._digest} | item.details
        if self._provenance is not None:
            provenance = origin | self._provenance | ({"source": item.source} if item.source else {})
            return entry | {"provenance": provenance, "valid_from": item.start, "valid_to": item.end}
        claimed = {"claimed_source": item.source} if item.source else {}
        return entry | {
            "provenance": {"type": "import", "source": self.parcel.name} | origin | claimed,
            "source": self.parcel.name,
            "at": item.start,
            "ttl": None if _end(item) == times.FOREVER else (_end(item) - self._now) / times.SECOND,
        }


def _stated(provenance: Mapping[str, Any], parcel: Parcel) -> dict[str, Any]:
    if parcel.format != TABLE:
        raise Invalid("Only a table can be imported as facts. Another product's memories arrive as observations.")
    if not isinstance(provenance, Mapping) or lacking(provenance, CORE_FIELDS[2:]):
        raise Invalid("Facts need a provenance that says who checked them. Give its verified_by.")
    return {"type": "import", "source": parcel.name} | dict(provenance)


def _import_of(record: tenure.Record) -> object:
    """The digest of the file that brought it, if one did."""
    return record.provenance.get("import") if record.provenance else None


def _fingerprint(value: object) -> bytes:
    return values.fingerprint(values.tag(value))


def _end(item: Item) -> int:
    return times.FOREVER if item.end is None else times.end_of(item.end, "valid_to")


def _record_end(record: tenure.Record) -> int:
    return times.FOREVER if record.valid_to is None else times.from_datetime(record.valid_to)
