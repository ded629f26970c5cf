"""A summary that needs no model: the sentences that cover most of what was talked about."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tenure.personas.facets import stems_of

_SENTENCES, _LONGEST = 5, 300
_CONSIDERED = 40  # sentences of one message
_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")


class Turn(NamedTuple):
    """One message. `citable` is true for the user's own words that no earlier window has read."""

    role: str
    text: str
    citable: bool


def extractive_summary(turns: Sequence[Turn]) -> str:
    """Picks, one at a time, the sentence that adds most words not yet covered. The user's words count double."""
    sentences = [
        (turn.role, _shortened(sentence.strip()))
        for turn in turns
        for sentence in _END.split(turn.text, _CONSIDERED)[:_CONSIDERED]
        if sentence.strip()
    ]
    stems = {number: stems_of(text) for number, (_, text) in enumerate(sentences)}
    uncovered = Counter(each for found in stems.values() for each in found)

    def worth(number: int) -> float:
        news = sum(uncovered[each] for each in stems[number]) / math.sqrt(len(stems[number]) + 4)
        return news * (2 if sentences[number][0] == "user" else 1)

    chosen: list[int] = []
    while stems and len(chosen) < _SENTENCES:
        best = max(stems, key=worth)
        if chosen and not worth(best):
            break
        chosen.append(best)
        for each in stems.pop(best):
            uncovered[each] = 0
    return "\n".join(": ".join(sentences[number]) for number in sorted(chosen))


def _shortened(sentence: str) -> str:
    return sentence if len(sentence) <= _LONGEST else sentence[: _LONGEST - 1] + "…"
