"""Scores: BM25 for words, then meaning, then what the turns around a turn add to it."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from tenure.memory.trust import RANK
from tenure.recall.entries import Entry
from tenure.recall.selection import Selection
from tenure.words.dates import date_terms
from tenure.words.terms import fold, query_terms

Scores: TypeAlias = dict[int, float]

_SATURATION, _LENGTH_NORM = 1.2, 0.5  # BM25's k1 and b
_MEANING = 0.5  # what the nearest vector adds, where the best match of words has 1
# What a turn takes from the turn at each distance. An answer follows its question, so earlier turns give more.
_SHARES = {-2: 0.3, -1: 0.5, 1: 0.3, 2: 0.2}
_SESSION_SHARE = 0.5
_SEEDS = 100  # only the best matches lend to their neighbours, which bounds the work
_LONGEST_QUERY = 20_000


def by_words(selections: Sequence[Selection], query: str) -> list[Scores]:
    """The scores in each selection, with the best at 1."""
    folded = fold(query[:_LONGEST_QUERY]).strip()
    terms = query_terms(folded)
    if not terms:  # only signs, such as a quote or an emoji
        return [{n: 1.0 for n in each.numbers if folded in each.index.entries[n].folded} for each in selections]
    total = sum(len(each.numbers) for each in selections)
    floor = _SATURATION * (1 - _LENGTH_NORM)
    slope = _SATURATION * _LENGTH_NORM * total / (sum(each.length for each in selections) or 1)
    scored: list[Scores] = [{} for _ in selections]
    for term, weight in (terms | date_terms(folded)).items():
        counts = [Counter(filter(each.numbers.__contains__, each.index.postings.get(term, ()))) for each in selections]
        holders = sum(map(len, counts))
        worth = weight * math.log(1 + (total - holders + 0.5) / (holders + 0.5))
        for selection, scores, counted in zip(selections, scored, counts, strict=True):
            lengths, so_far = selection.index.lengths, scores.get
            for number, count in counted.items():
                scores[number] = so_far(number, 0.0) + worth * count / (count + floor + slope * lengths[number])
    best = max((max(scores.values(), default=0.0) for scores in scored), default=0.0)
    return [{number: score / best for number, score in scores.items()} for scores in scored]


def with_meaning(words: Scores, nearness: Scores) -> Scores:
    return words | {number: words.get(number, 0.0) + _MEANING * near for number, near in nearness.items()}


def with_neighbours(selection: Selection, own: Scores) -> Scores:
    """A reply such as "Yes, last Friday" matches nothing, and answers the turn before it."""
    index, scores = selection.index, dict(own)
    best_of: dict[int, float] = {}
    lifted = set()
    for seed in _best(own, _SEEDS):
        entry = index.entries[seed]
        if not entry.is_turn:  # it stands alone, and must not lose to talk just because talk has neighbours
            scores[seed] *= 1 + _SESSION_SHARE + _SHARES[-1]
            continue
        best_of.setdefault(entry.timeline.session, own[seed])
        turns = index.turns[entry.timeline.session]
        place = bisect_left(turns, seed)
        lifted.add(seed)
        for distance, share in _SHARES.items():
            if 0 <= place - distance < len(turns) and (taker := turns[place - distance]) in selection.numbers:
                scores[taker] = scores.get(taker, 0.0) + share * own[seed]
                lifted.add(taker)
    for number in lifted:
        scores[number] += _SESSION_SHARE * best_of[index.entries[number].timeline.session]
    return scores


def in_order(selections: Sequence[Selection], scored: Sequence[Scores], known: int | None) -> Iterator[tuple[int, int]]:
    """(which selection, number), best first. Of equals, the more trusted comes first, and then the later."""
    heap = [(-score, which, number) for which, scores in enumerate(scored) for number, score in scores.items()]
    heapq.heapify(heap)
    said: set[str] = set()
    while heap:
        score, equals = heap[0][0], []
        while heap and heap[0][0] == score:
            _, which, number = heapq.heappop(heap)
            equals.append((selections[which].index.entries[number], which, number))
        for entry, which, number in sorted(equals, key=lambda each: _precedence(each[0], known), reverse=True):
            if not entry.is_turn or entry.folded not in said:
                said.add(entry.folded)
                yield which, number


def _precedence(entry: Entry, known: int | None) -> tuple[int, int]:
    timeline = entry.timeline if known is None else entry.timeline.known_at(known) or entry.timeline
    return RANK[timeline.trust], timeline.statements[0].position


def _best(scores: Scores, count: int) -> list[int]:
    if not scores:
        return []
    least = heapq.nlargest(count, scores.values())[-1]
    pairs = sorted(((score, number) for number, score in scores.items() if score >= least), reverse=True)
    return [number for _, number in pairs[:count]]
