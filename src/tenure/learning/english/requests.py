"""How the user wants to be answered: formats and styles, asked for or refused."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import cast

from tenure.learning.english.sentences import Claim, pattern
from tenure.learning.findings import FindingKind
from tenure.personas.facets import ANY_FACET, OUTPUT, Facet, facet_at
from tenure.personas.facets import stems_of as content_words

_ASKING = (
    r"(?P<polite>(?:can|could|would|will) you(?: mind)? )?(?:(?:please|kindly|just|also|always|only|try (?:to|and)|"
    r"make sure (?:to|you)|remember to|be sure to|feel free to|you (?:should|can|must|need to)|let's|"
    r"I (?:would )?(?:really )?(?:want|need|like|love|prefer|rather|appreciate)(?: it)?(?: (?:if|that|for))? you"
    r"(?: to| could| would)?|it (?:would be (?:great|nice|better)|helps|would help) (?:if|when) you(?: could)?),? )*+"
)
_REFUSING = (
    r"(?P<refused>(?:do not(?: ever)?|not(?: to)?|did not|never|stop|quit|avoid|skip|drop|cut(?: out| down on)?|lose|"
    r"ditch|omit|leave out|spare me|go easy on|enough(?: with| of)?|no need (?:to|for)|no(?: more)?|less|fewer|"
    r"I (?:do not|never) (?:want|need)(?: you to)?|I would (?:rather|prefer) not(?: to)?) )?"
)
_VERB = (
    r"(?P<verb>(?:us|giv|mak|writ|includ|provid|cit|summari[sz]|structur|organi[sz])(?:e|ed|ing)|"
    r"(?:keep|answer|reply|respond|explain|show|add|talk|speak|stick|present|send|sound|go|break|switch|walk|lay)"
    r"(?:ed|ing)?|be(?:ing)?|(?:put|get|format)(?:ting)?|kept|gave|wrote|tell|"
    r"I (?:really |just |always |only )?(?:want|need)|I would (?:really |much )?(?:like|love|prefer|rather|appreciate))"
)
_REQUEST = pattern(rf"{_ASKING}{_REFUSING}(?:{_VERB}\b)?(?P<rest>.*)")
_COMPLAINT = pattern(
    rf"(?:(?:your|the|these) (?:{OUTPUT}) (?:is|are)|you (?:are(?: being)?|use|sound)|(?P<once>that|this) (?:is|was)) "
    r"(?:\w+ ){0,3}?too (?:many |much )?(?P<rest>.+)"
)
_VERDICT = pattern(
    r"(?P<rest>.+?) (?:(?:is|are|would be) (?:much |always )?(?:best|better|preferred|ideal|easier(?: for me)?"
    r"(?: to \w+)?)|works? (?:best|better|well)|helps? me \w+)(?: for me| than .+)?"
)
_STANDING = pattern(
    r"\b(?:always|never|stop|quit|no more|prefer|from (?:now|here) on|going forward|in (?:the )?future|by default|"
    r"every time|whenever|in general|as a rule|answers|replies|responses|explanations|when you|to me in|with me)\b"
)
_ONE_OFF = pattern(r"\b(?:this|that|these|those|here|today|for now|make it|put it|explain it|a|an)\b")
_EXCEPTION = pattern(r"\b(?:this (?:once|time)|for once)\b")
_CONDITION = pattern(r" (?:when(?:ever)?|if|where(?:ver)?|unless|so|as much|for (?!this|that|now))\b.*")
_TURN = pattern(r"\b(?:(?P<rival>instead of|rather than|than|over)|not|no|never|without|avoid|less|fewer|skip)\b")
_AFTER = pattern(
    rf"$|\s*[,/]| (?:{OUTPUT}|and|or|but|not|no|for|when|whenever|if|where|with|without|in|instead|rather|than|over|to|"
    r"please|only|from|by|as|so|at|too|going|unless|all|every|more|again|anymore|now|thanks|ones|though|should)\b"
)
_ABOUT_ANSWERS = pattern(rf"\b(?:{OUTPUT}|you|your|to me|with me)\b")
_FILLERS = content_words(
    "keep use give get go stick straight possible please thanks thank always things everything stuff bit little lot "
    "lots plenty nice sweet clear really future forward time default instead rather without never less fewer "
    f"anymore every way much back {OUTPUT.replace('|', ' ')}"
)


def requests_in(clause: str, sentence: str) -> list[Claim]:
    """A request about this one answer is a hint, from which a habit may be inferred."""
    if _EXCEPTION.search(sentence):
        return []
    if complaint := _COMPLAINT.fullmatch(clause):
        return list(facets_in(complaint["rest"], wanted=False, stated=not complaint["once"]))
    if (verdict := _VERDICT.fullmatch(clause)) and _only_facets(verdict["rest"]):
        return list(facets_in(verdict["rest"], wanted=True))
    request = _REQUEST.fullmatch(clause)
    assert request is not None  # every part of it is optional
    verb, refused, rest = (request["verb"] or "").lower(), request["refused"], request["rest"]
    plain = _only_facets(_CONDITION.sub("", rest))
    standing = bool(_STANDING.search(sentence))
    if not verb and not (plain and (refused or standing or "please" in sentence.lower())):
        return []
    if not plain and not _ABOUT_ANSWERS.search(rest) and not re.search(r"\b(?:in|as|into|using) ", rest):
        return []
    lasting = verb.startswith(("keep", "be")) and not re.search(r"\bth(?:is|at)\b", rest)
    stated = standing or (plain and (lasting or not (request["polite"] or _ONE_OFF.search(clause))))
    if verb in ("tell", "show") and not standing and re.fullmatch(r" me (?:an? |some )?(?:joke|example)s?", rest):
        return []
    if refused and re.match(r"\s*(?:forget|hesitate)", rest):
        refused = None
    return list(facets_in(rest, wanted=not refused, stated=stated, spoken=verb.startswith(("speak", "use", "switch"))))


def is_about_answers(text: str) -> bool:
    return bool(_ABOUT_ANSWERS.search(text))


def facets_in(text: str, *, wanted: bool, stated: bool = True, spoken: bool = False) -> Iterator[Claim]:
    """What is refused comes out as a dislike. `spoken` lets a language count without an "in" before it."""
    for match in ANY_FACET.finditer(text):
        facet, before, after = facet_at(match), text[: match.start()], text[match.end() :]
        if not (_AFTER.match(after) or ANY_FACET.match(after.lstrip())):
            continue  # "a short story", "a list of inns"
        if wanted and re.search(r"\b(?:the|my|this|that|our|how) $", before) and not _ABOUT_ANSWERS.search(after):
            continue
        if facet.axis == "language" and not (spoken or re.search(r"\bin (?:\w+ )?$", before)):
            continue
        turn = [None, *_TURN.finditer(before)][-1]
        if turn and (turn["rival"] or not wanted):
            continue
        if wanted and before.endswith(" to ") and ANY_FACET.search(before) and not spoken:
            continue  # "tables to lists"
        kind = cast(FindingKind, facet.kind) if wanted and not turn else "dislike"
        yield Claim(kind, _value(facet, match[0]), stated)


def _only_facets(text: str) -> bool:
    return content_words(ANY_FACET.sub(" ", text)) <= _FILLERS


def _value(facet: Facet, words: str) -> str:
    """An adjective gets its noun, so that the value can be read alone."""
    if facet.axis == "language":
        return words.capitalize()
    words = words.lower()
    if facet.axis not in ("length", "tone", "level", "manner", "warmth") or words.startswith("plain"):
        return words
    if words in ("detail", "details", "brevity", "jargon", "to the point", "eli5"):
        return words
    adjective = {"simply": "simple", "friendly": "friendly"}.get(words, words.removesuffix("ly"))
    return f"{adjective} {'tone' if facet.axis in ('tone', 'warmth') else 'answers'}"
