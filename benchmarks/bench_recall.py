"""How well and how fast recall finds things, beside plain FTS5 and ADK's memory service.

The conversations are LoCoMo's: the file that TENURE_LOCOMO names, or else the one under TENURE_SHARED.
"""

from __future__ import annotations

import asyncio
import itertools
import json
import os
import re
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import apsw

import tenure
from benchmarks.harness import Result, seconds, time_ratio

RECORDS, OTHERS = 10_000, 1_000_000


@dataclass(frozen=True)
class Conversation:
    name: str
    sessions: list[tuple[datetime, dict[str, str]]]  # each turn's text by its id
    questions: list[tuple[str, set[str]]]  # with the ids of their evidence


def conversations(path: Path) -> list[Conversation]:
    found = []
    for sample in json.loads(path.read_text(encoding="utf-8")):
        talk = sample["conversation"]
        sessions = [
            (
                datetime.strptime(talk[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC),
                {t["dia_id"]: f"{t['speaker']}: {t['text']} {t.get('blip_caption', '')}".strip() for t in talk[name]},
            )
            for name in talk
            if re.fullmatch(r"session_\d+", name)
        ]
        # A few labels hold several ids in one string. One that names no turn counts as a miss.
        questions = [
            (each["question"], set(re.split(r"[;\s]+", " ".join(each["evidence"]).strip())))
            for each in sample["qa"]
            if each.get("evidence")
        ]
        found.append(Conversation(sample["sample_id"], sessions, questions))
    return found


def load(system: tenure.System, talks: list[Conversation]) -> dict[str, str]:
    """Returns the turn of each record."""
    turns = {}
    with system.boot("bench") as run:
        for talk in talks:
            for at, texts in talk.sessions:
                with run.session(scope=talk.name) as s, s.batch():
                    turns |= {s.observe(text, at=at).id: turn for turn, text in texts.items()}
    return turns


def mean_recall(talks: list[Conversation], top_ten: Callable[[Conversation, str], set[str]]) -> float:
    return 100 * statistics.mean(
        len(evidence & top_ten(talk, question)) / len(evidence)
        for talk in talks
        for question, evidence in talk.questions
    )


def tenure_recall(system: tenure.System, talks: list[Conversation], turns: dict[str, str]) -> float:
    return mean_recall(talks, lambda talk, query: {turns[h.record.id] for h in system.memory(talk.name).recall(query)})


def fts5_recall(talks: list[Conversation]) -> float:
    tables = {talk.name: apsw.Connection(":memory:") for talk in talks}
    for talk in talks:
        tables[talk.name].execute("CREATE VIRTUAL TABLE t USING fts5(turn UNINDEXED, text, tokenize=porter)")
        for _, texts in talk.sessions:
            tables[talk.name].executemany("INSERT INTO t VALUES (?, ?)", list(texts.items()))

    def top_ten(talk: Conversation, question: str) -> set[str]:
        match = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
        rows = tables[talk.name].execute("SELECT turn FROM t WHERE t MATCH ? ORDER BY rank LIMIT 10", (match,))
        return {row[0] for row in rows}

    return mean_recall(talks, top_ten)


def quality(folder: Path, talks: list[Conversation]) -> Iterator[Result]:
    detail = f"{sum(len(talk.questions) for talk in talks):,} questions on {len(talks)} conversations"
    yield Result("Evidence recall@10, plain FTS5", fts5_recall(talks), detail)
    with tenure.init(folder / "talks.db") as system:
        turns = load(system, talks)
        keyword = tenure_recall(system, talks, turns)
    yield Result("Evidence recall@10, no model", keyword, detail, at_least=79)
    with tenure.open(folder / "talks.db", embedder="local") as system:
        yield Result("Evidence recall@10, hybrid", tenure_recall(system, talks, turns), detail, at_least=83)
    from tests.support import postgres

    if postgres.binaries() is None:
        print(f"PostgreSQL's recall was not measured. {postgres.HOW_TO_GET}", file=sys.stderr)
        return
    with postgres.Cluster() as cluster, tenure.init(cluster.new_store()) as system:
        figure = tenure_recall(system, talks, load(system, talks))
    yield Result("Points between PostgreSQL's recall@10 and SQLite's", abs(figure - keyword), detail, at_most=1)


def fill(system: tenure.System, scope: str, texts: list[str]) -> None:
    with system.boot("bench") as run:
        for start in range(0, len(texts), 1000):
            with run.session(scope=scope) as s, s.batch():
                for text in texts[start : start + 1000]:
                    s.observe(text)


def adk_search(path: Path, texts: list[str], runner: asyncio.Runner) -> tuple[Callable[[str], object], object]:
    from google.adk.events import Event
    from google.adk.memory import SqliteMemoryService
    from google.genai.types import Content, Part

    service = SqliteMemoryService(path, max_results=10)
    events = [Event(author="user", content=Content(role="user", parts=[Part(text=text)])) for text in texts]
    runner.run(service.add_events_to_memory(app_name="bench", user_id="mine", events=events, session_id="all"))
    return lambda query: runner.run(service.search_memory(app_name="bench", user_id="mine", query=query)), service


def speed(folder: Path, talks: list[Conversation], others: int = OTHERS) -> Iterator[Result]:
    said = itertools.cycle(text for talk in talks for _, texts in talk.sessions for text in texts.values())
    texts = [f"{text} #{number}" for number, text in zip(range(RECORDS), said, strict=False)]  # so that none is an echo
    questions = [question for talk in talks for question, _ in talk.questions[:6]]
    rare = [max(re.findall(r"\w+", question), key=len) for question in questions]

    def each_of(queries: list[str], search: Callable[[str], object]) -> Callable[[], float]:
        return lambda: seconds(lambda: [search(query) for query in queries]) / len(queries)

    def first_search(name: str) -> float:
        with tenure.open(folder / name, readonly=True) as fresh:
            return seconds(lambda: fresh.memory("mine").recall(questions[0]))

    with tenure.init(folder / "alone.db") as alone, tenure.init(folder / "crowded.db") as crowded:
        fill(alone, "mine", texts)
        ours = alone.memory("mine").recall
        with asyncio.Runner() as runner:
            theirs, service = adk_search(folder / "adk.db", texts, runner)
            for what, queries in (("questions", questions), ("single words", rare)):
                work = f"Recall of {what} in {RECORDS:,} records, time against ADK's"
                yield time_ratio(work, each_of(queries, ours), each_of(queries, theirs), at_most=1)
            work = "A handle's first recall in that scope, which builds its index, against ADK's"
            yield time_ratio(work, lambda: first_search("alone.db"), each_of(questions[:1], theirs))
            runner.run(service.close())
        fill(crowded, "mine", texts)
        for number in range(others // RECORDS):
            fill(crowded, f"other-{number}", texts)
        work = f"beside {others:,} records of other scopes, time against alone"
        beside = each_of(questions, crowded.memory("mine").recall)
        yield time_ratio(f"Recall {work}", beside, each_of(questions, ours), at_most=2)
        first = (lambda: first_search("crowded.db"), lambda: first_search("alone.db"))
        yield time_ratio(f"First recall {work}", *first, at_most=2)


def measure(folder: Path) -> Iterator[Result]:
    shared = Path(os.environ.get("TENURE_SHARED", Path(__file__).parents[2] / "shared"))
    path = Path(os.environ.get("TENURE_LOCOMO", shared / "data/locomo/five-conversations.json"))
    if not path.exists():
        print("Recall was not measured: set TENURE_LOCOMO to a file of LoCoMo conversations.", file=sys.stderr)
        return
    talks = conversations(path)
    yield from quality(folder, talks)
    yield from speed(folder, talks)
