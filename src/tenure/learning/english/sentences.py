"""Cuts a message into sentences and clauses, leaving out what the user only quotes or pastes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tenure.learning.findings import MAX_QUOTE, Change, FindingKind

QUOTED = "\ue000"  # stands for each character between quotation marks


class Claim(NamedTuple):
    """What one clause says."""

    kind: FindingKind
    value: str
    stated: bool = True
    change: Change = "none"


class Sentence(NamedTuple):
    """`text` has its contractions written out, and one character for each of its `quotations`."""

    start: int
    end: int
    text: str
    quotations: dict[int, str]


def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_HANDED_OVER = (
    r"translat\w+|proofread|rewrite|rephrase|reword|summari[sz]e|correct|fix|edit|check|classify|analy[sz]e|repeat|"
    r"said|says|wrote|writes|reads|texted|replied|following|e-?mail|letter|review|draft|sentence|lyrics|quote|"
    r"transcript|example|story|character|post|comment|essay|poem|dialogue|message from"
)
_NOT_THEIRS = re.compile(
    r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*|^-{2,} ?(?:forwarded|original) message.*"
    rf"|\b(?:{_HANDED_OVER})\b[^\n.:!]{{0,80}}(?::\s|\?\s*\n).*"
    r"|(?:^|(?<=[.!?] ))(?:let['’]?s |please )?(?:pretend|role-?play|imagine|suppose)\b[^\n]*",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
_QUOTATION = re.compile(
    r"\"[^\"]{1,2000}\"|“[^“”]{1,2000}”|«[^«»]{1,2000}»|`[^`\n]{1,2000}`"
    r"|(?<!\w)['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,500}['’](?!\w)"
)
_BULLET = r"\n[ \t]{0,8}(?:[-*•]|\d{1,2}[.)])[ \t]{1,8}"
# These two repeat possessively, or the matcher would keep a way back from each step: 1 GiB for a line of 15 MiB.
_LISTED = re.compile(rf":[ \t]{{0,8}}(?:\r?{_BULLET}[^\n]*)++")
_SENTENCE = re.compile(
    r"\S(?:\b(?:Mr|Mrs|Ms|Dr|St|vs|e\.g|i\.e)\.|[^\n.!?…]|[.!?](?=[^\s.!?]))*+[.!?…]*", re.IGNORECASE
)
_TITLE = re.compile(r"(?<![\w.])(?:Mr|Mrs|Ms|Dr|St|vs|e\.g|i\.e|[A-HJ-Z])\.(?= )")
_WRITTEN_OUT = [
    (pattern(short), long)
    for short, long in (
        (r"\bcan(?:'?t|not)\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"\b(do|does|did|is|are|was|have|would|could|should)n'?t\b", r"\1 not"),
        (r"\bi'?m\b", "I am"),
        (r"\bi'?ve\b", "I have"),
        (r"\bi'd\b", "I would"),
        (r"\b(you|they|we)'re\b", r"\1 are"),
        (r"\b(it|that|name|he|she|what|there)'s\b", r"\1 is"),
        (r"\b(?:pls|plz)\b", "please"),
        (r"\bso (?:do|am) I\b", "I do too"),
        (r" & ", " and "),
        (
            r"\([^()]*\)|[*_]{1,2}(?=\w)(?<!\w_)|(?<=\w)\*{1,2}|[:;]-?[()D](?!\w)|[\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]",
            "",
        ),
        (r"\s+", " "),
    )
]
_NEW_CLAUSE = (
    r"I|my (?:name|favou?rite|\w+ (?:is|are|\w+s))|he|she|they|we|you|it|there|please|do not|never|always|just|now|"
    r"can|could|would|will|what|which|how|where|any|is|are|do|keep|use|be|give|make|call me|stop|avoid|skip|answer|"
    r"reply|respond|tell|help|show|let|(?:really |absolutely |also |still )?"
    r"(?:love|like|hate|dislike|enjoy|prefer|adore|detest|live|work|am|have)"
)
_JOINT = pattern(
    r"(\s*[;—–]\s*| -{1,2} |,? \b(?:but|although|though|whereas|however|yet|because|cause|except)\b,? ?"
    rf"|(?:,? (?:and|so|plus|while|since)|[,:]) (?=(?:{_NEW_CLAUSE})\b(?!-)))"
)


def sentences_of(message: str) -> Iterator[Sentence]:
    """The masked text keeps the message's length, so that offsets hold for both."""
    masked = _QUOTATION.sub(_mask_quotation, _NOT_THEIRS.sub(lambda match: "\n" * len(match[0]), message))
    masked = _LISTED.sub(lambda match: re.sub(_BULLET, lambda at: ",".ljust(len(at[0])), match[0]), masked)
    masked = _TITLE.sub(lambda match: match[0][:-1] + "\ue001", masked)
    for found in _SENTENCE.finditer(masked):
        if len(found[0]) <= MAX_QUOTE // 2:
            yield _sentence(message, found[0].rstrip(), found.start())


def clauses_of(sentence: str) -> list[tuple[str, str]]:
    """Each clause, after the word or mark that joins it on."""
    pieces = ["", *_JOINT.split(sentence.strip(" .!?…"))]
    return [
        (joint.strip(" ,").lower(), clause.strip(" ,")) for joint, clause in zip(pieces[::2], pieces[1::2], strict=True)
    ]


def _mask_quotation(match: re.Match[str]) -> str:
    return QUOTED * len(match[0])


def _sentence(message: str, masked: str, start: int) -> Sentence:
    quotations: dict[int, str] = {}

    def shorten(match: re.Match[str]) -> str:
        mark = 0xE010 + len(quotations)
        quotations[mark] = message[start + match.start() + 1 : start + match.end() - 1].strip(" .,")
        return chr(mark)

    text = re.sub(f"{QUOTED}+", shorten, masked).replace("’", "'").replace("\ue001", ".")
    text = re.sub(r"^(?:[-*•]|\d+\)) ", "", re.sub(r":\s*,", ":", text))
    for short, long in _WRITTEN_OUT:
        text = short.sub(long, text)
    return Sentence(start, start + len(masked), text.strip(), quotations)
