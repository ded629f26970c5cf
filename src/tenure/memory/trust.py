"""How far a record can be trusted. The gate decides it, never the caller."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from typing import Any

from tenure.ledger import values
from tenure.memory.proposal import Proposal
from tenure.memory.provenance import CORE_FIELDS, lacking

REPORTED = "reported"
QUOTED = "quoted"
VERIFIED = "verified"
RANK = {REPORTED: 0, QUOTED: 1, VERIFIED: 2}

# Scripts that put no space between words, or attach particles to them: Thai to Myanmar, Khmer, CJK, Hangul.
_UNSPACED = ((0x0E00, 0x109F), (0x1780, 0x17FF), (0x3040, 0x30FF), (0x3400, 0x9FFF), (0xAC00, 0xD7AF))


def trust_of(proposal: Proposal, actor_kind: str, evidence: Iterable[Any], *, approved: bool) -> str:
    """`evidence` is the content of each cited user message or trusted tool result."""
    if proposal.action != "remember":
        return REPORTED
    trust = REPORTED
    if actor_kind in ("human", "runtime") and not lacking(proposal.provenance, CORE_FIELDS):
        trust = VERIFIED
    elif actor_kind == "agent":
        trust = QUOTED
        if not any(quotes(content, values.untag(proposal.value)) for content in evidence):  # law: ME-04
            trust = REPORTED
    if proposal.trust_ceiling:
        trust = min(trust, proposal.trust_ceiling, key=RANK.__getitem__)
    return VERIFIED if approved else trust


def quotes(content: Any, value: Any) -> bool:
    """Whether a string or number stands as whole words in the content, whatever the case and spacing."""
    if not isinstance(value, str) and not values.is_number(value):
        return False
    words = _folded(str(int(value)) if type(value) is float and value.is_integer() else str(value))
    if not any(character.isalnum() for character in words):
        return False
    return any(_stands_whole(words, _folded(text)) for text in values.texts_in(content))


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _stands_whole(words: str, text: str) -> bool:
    start = text.find(words)
    while start >= 0:
        end = start + len(words)
        before, after = text[max(start - 2, 0) : start][::-1], text[end : end + 2]
        signed = words[0].isdigit() and before[:1] in ("-", "−", ".") and not before[1:].isalnum()
        if not (signed or _runs_on(words[0], before) or _runs_on(words[-1], after)):
            return True
        start = text.find(words, start + 1)
    return False


def _runs_on(edge: str, beyond: str) -> bool:
    """Whether the word or number that ends in `edge` goes on into the two characters beyond it."""
    if not beyond or any(first <= ord(each) <= last for each in (edge, beyond[0]) for first, last in _UNSPACED):
        return False
    if beyond[0].isalnum() or beyond[0] == "_" or unicodedata.category(beyond[0]).startswith("M"):
        return edge.isalnum() or unicodedata.category(edge).startswith("M")
    if edge.isdigit():
        return beyond[0] in ".," and beyond[1:].isdigit()
    return edge.isalpha() and beyond[0] == "-" and beyond[1:].isalpha()
