"""Likes and dislikes, said in the first person."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tenure.learning.english.requests import facets_in, is_about_answers
from tenure.learning.english.sentences import Claim, pattern
from tenure.learning.findings import Change
from tenure.personas.facets import facet_of

# Possessive, since several of these in one pattern would otherwise backtrack without end.
ADVERBS = (
    r"(?:(?:really|absolutely|truly|just|also|still|totally|definitely|actually|honestly|genuinely|generally|usually|"
    r"always|quite|very|so|much|super|pretty|particularly|especially|simply|personally|strongly|deeply|mostly|"
    r"seriously|completely|kind of|kinda|sort of|rather|all that|that|too|even|ever|now|currently|recently|lately|"
    r"exactly|do(?! not)|a bit|more|often|normally|tend to|utterly|freaking) )*+"
)
_DEVOTEE = r"(?:a|an|much of a|the) (?:(?:big|huge|biggest|massive|great|lifelong|real|total|die-?hard) )*"
_ENTHUSIAST = r"(?:fan|lover|enthusiast|buff|nerd|geek|addict|fanatic|junkie)"
_LIKING = (
    r"(?:lik|lov|ador)(?:e|ed|ing)|(?:enjoy)(?:ed|ing)?|prefer(?:red)?|favou?r|dig|appreciate|care (?:for|about)|"
    r"(?:getting |gotten |got )?into|interested in|(?:passionate|crazy|mad|curious|enthusiastic) about|fond of|"
    rf"(?:keen|hooked|big) on|(?:obsessed|in love) with|fascinated (?:by|with)|partial to|{_DEVOTEE}(?:fan|lover) of|"
    r"a sucker for|an? (?:\w+ )?(?:passion for|interest in|soft spot for|weakness for)|taken up"
)
_DISLIKING = (
    r"(?:hat|dislik|loath|despis)(?:e|ed|ing)|detest(?:ed)?|can not (?:stand|bear|abide|stomach|tolerate)|"
    r"(?:sick and tired|sick|tired) of|fed up with|bored (?:of|by|with)|(?:annoyed|put off|disgusted) by|gone off|"
    r"(?:no|zero) (?:interest in|patience for|time for)|uninterested in|an aversion to"
)
_TASTE = pattern(
    rf"I {ADVERBS}(?:(?:am|have|do|(?P<past>was|did)) )?{ADVERBS}(?P<negated>(?:not|never|no longer) )?{ADVERBS}"
    rf"(?P<perfect>been |(?:come|grown|learn(?:ed|t)|started|starting|begun) (?:to )?)?"
    rf"(?P<former>used to (?:be )?|stopped )?{ADVERBS}"
    rf"(?:(?P<liking>{_LIKING}|can not get enough of)|(?P<disliking>{_DISLIKING})|(?P<mind>mind)|"
    r"(?P<lost>lost (?:all |my )?interest in|over|given up(?: on)?|gave up(?: on)?|done with|quit))"
    r"(?: ?:)? (?P<things>.+)"
)
_MINE = r"my (?:(?:absolute|all-time|new|main|biggest|current|other|two|three) )*"
_HOBBY = r"(?:hobby|hobbies|passions?|interests?|pastimes?|obsession|fav(?:ou?rite|e)s?(?: [\w-]+){0,4}?)"
_PEEVE = r"(?:pet (?:peeves?|hates?)|least favou?rites?(?: [\w-]+){0,3}?)"
_IS = r"(?: (?:is|are|includes?|has to be|would be)(?: definitely| probably)?:?|:)"
_AVERSE = r"(?:hate|dislike|can not stand|do not (?:like|enjoy))"
_ONE_THING = r"(?:what|(?:one|another|the) thing(?: that)?|something)"
_SORT = r"(?P<things>cat|dog|tea|coffee|wine|beer|beach|city|book|movie|music|sports|outdoors|morning|night|party)"
_NAMED = [
    (liked, pattern(source))
    for liked, source in (
        (False, rf"(?:one of )?{_MINE}{_PEEVE}{_IS} (?P<things>.+)"),
        (True, rf"(?:one of )?{_MINE}{_HOBBY}{_IS} (?P<things>(?!not ).+)"),
        (False, r"(?:(?:things|stuff|foods?) I (?:hate|dislike|do not like|can not stand)|dislikes): (?P<things>.+)"),
        (True, r"(?:(?:things|stuff|foods?) I (?:like|love|enjoy)|likes|interests|hobbies): (?P<things>.+)"),
        (False, rf"(?P<things>.+?) (?:is|are|has|have) {ADVERBS}(?:not|never been) {ADVERBS}"
                r"(?:for me|my (?:thing|cup of tea|style|scene|favou?rite))"),
        (False, rf"(?P<things>.+?) (?:is|are) {_MINE}{_PEEVE}"),
        (True, rf"(?P<things>.+?) (?:is|are|has always been) {ADVERBS}(?:one of )?{_MINE}(?:{_HOBBY}|thing|jam)"),
        (False, rf"(?P<things>.+?) {ADVERBS}(?:(?:bore|annoy|irritate|disgust)s? me\b.*|do(?:es)? not interest me|"
                r"drives? me (?:crazy|nuts|mad|up the wall)|gets? on my nerves)"),
        (True, rf"(?P<things>.+?) {ADVERBS}(?:fascinate|interest)s? me"),
        (True, rf"(?P<things>.+?) (?:is|are) (?:something|a thing|what) I {ADVERBS}(?:love|enjoy|like|am into)"),
        (False, rf"(?P<things>.+?) (?:is|are) (?:something|a thing|what) I {ADVERBS}{_AVERSE}"),
        (True, rf"{_ONE_THING} I {ADVERBS}(?:love|enjoy|like|am into)(?: most| doing)? is (?P<things>.+)"),
        (False, rf"{_ONE_THING} I {ADVERBS}{_AVERSE}(?: most)?,? (?:it )?is (?P<things>.+)"),
        (True, r"nothing beats (?P<things>.+)"),
        (True, r"I spend (?:\w+ ){0,4}(?:(?:free|spare) time|weekends?|evenings) (?P<things>\w+ing\b.*)"),
        (False, rf"I am {ADVERBS}not {ADVERBS}{_DEVOTEE}{_SORT} person"),
        (True, rf"I am {ADVERBS}(?:of )?{_DEVOTEE}{_SORT} person(?: than .+)?"),
        (False, r"I find (?P<things>.+?) (?:\w+ly |so )?(?:boring|annoying|tedious|dull|disgusting|distracting)"),
        (True, r"I find (?P<things>.+?) (?:\w+ly |so )?(?:fascinating|interesting|relaxing|helpful)"),
        (True, rf"I am {ADVERBS}{_DEVOTEE}(?P<things>(?!big |huge ).+?) {_ENTHUSIAST}"),
        (False, rf"I am {ADVERBS}not {ADVERBS}{_DEVOTEE}(?P<things>(?!big |huge ).+?) (?:fan|lover)"),
        (True, rf"I am {ADVERBS}an? (?:avid|keen|passionate) (?P<things>.+)"),
    )
]  # fmt: skip
_TAIL = pattern(
    r"(?:,? |^)(?:(?:a (?:lot|ton|bit)|(?:very|so|that|too|all that) much|at all|any ?more|any longer|these days|"
    r"nowadays|lately|recently|right now|at the moment|with a passion|as well|a great deal|more than|rather than|"
    r"instead|over|since|when|whenever|while|if|unless|as long as|which|who|that|so|for (?:years|ages|fun|a|as|now)|"
    r"in (?:my|the) (?:free|spare|morning|evening|summer|winter)|in general|in particular|(?:on|at) (?:the )?weekends?|"
    r"every|during|after|before|with my|as an?|to be honest|by the way|from now on|the most)\b(?!-).*"
    r"|(?:too|now|again|either|much|best|most|more|better|though|really|actually|honestly|please|thanks|lol|haha|btw|"
    r"tbh|myself|personally|etc\.?)$)"
)
_BETWEEN = pattern(
    r",? (?:and |or )?(?:especially|particularly|mostly|mainly|such as|including|as well as|also|plus) |"
    r",? (?:and|or|nor) |, ?|: "
)
_PAIRS = pattern(
    r"\b(?:rock and roll|rhythm and blues|drum and bass|fish and chips|mac(?:aroni)? and cheese|salt and vinegar|"
    r"black and white|arts and crafts|dungeons and dragons|track and field|gin and tonic|sweet and sour)\b"
)
_NO_TOPIC = pattern(
    r"(?:it|that|this|these|those|them|him|her|you|u|your|yours|his|their|our|my|me|us|how|what|where|why|when|both|"
    r"all|everything|anything|nothing|neither|either|one|is|was|not|if|of|for|in|with|on|at|about|"
    r"the (?:way|idea|fact|sound|look|first|second|third|last|other|former|latter|new|answer|suggestion|plan)|"
    r"option|version|(?:think|say|admit|ask|bother|break it|tell|know|hear|see|be a|interrupt|disagree))\b(?!-)"
    r"|.*\b(?:I|is|are|was|were|has|does|did|will|would|you|it|one)\b(?!-)"
)
_PRONOUN = pattern(r"it|them")
_LONGEST = 8  # words


def tastes_in(clause: str, antecedent: str) -> list[Claim] | None:
    """`None` if the clause is not about a taste. `antecedent` is what "it" would stand for."""
    clause = re.sub(r"(?i)^I (like|enjoy) neither ", r"I do not \1 ", clause)
    taste = _TASTE.fullmatch(clause)
    if taste is None or re.match(r"(?i)I am (?:\w+ )?like ", clause):
        for liked, named in _NAMED:
            if found := named.fullmatch(clause):
                return list(claims_about(found["things"], liked))
        return None
    things, verb = taste["things"], (taste["liking"] or taste["disliking"] or "").lower()
    if _PRONOUN.fullmatch(_trimmed(things)) and not re.match(r"it (?:when|if) ", things):
        things = antecedent
    lasting = re.search(r"(?i)\b(?:have|always|never)\b", clause[: taste.start("things")])
    if (taste["past"] or re.fullmatch(r"\w+ed", verb)) and not lasting:
        return []  # "I loved the film" is about one occasion
    if verb.startswith(("prefer", "favo")) and not is_about_answers(things):
        things = re.sub(r"(?<=\w) to .*", "", things)
    if verb == "appreciate":
        return list(facets_in(things, wanted=not taste["negated"]))
    if taste["mind"]:
        return list(claims_about(things, False, "ended")) if taste["negated"] else []
    liked = not taste["disliking"]
    if taste["lost"] or taste["former"]:
        return [] if taste["negated"] else list(claims_about(things, liked, "ended"))
    if taste["negated"]:  # not to hate a thing is not to like it, and "not just like" is to like
        if re.search(r"(?i)\bnot (?:just|simply) ", clause[: taste.start("things")]):
            return list(claims_about(things, liked))
        if not liked and taste["things"].endswith(" either"):
            return []
        return list(claims_about(things, False, "none" if liked else "ended"))
    return list(claims_about(things, liked))


def claims_about(things: str, liked: bool, change: Change = "none") -> Iterator[Claim]:
    if is_about_answers(things) and (facets := list(facets_in(things, wanted=liked))):
        yield from (claim._replace(change=change) for claim in facets)
        return
    things, _, excepted = re.sub(r"(?i),? (?:and |just )?not (?!only)", "\n", things, count=1).partition("\n")
    for thing in _listed(things):
        head = re.sub(r" (?:for|in|with) .*", "", thing)
        facet = facet_of(head)
        if facet and (facet.kind == "format" or facet.axis in ("steps", "examples", "citations") or head == "jargon"):
            yield from (claim._replace(change=change) for claim in facets_in(head, wanted=liked))
        elif not facet or facet.axis in ("language", "humour"):
            yield Claim("interest" if liked else "dislike", thing, change=change)
    if excepted and liked and change == "none":
        yield from claims_about(excepted, False)


def _listed(things: str) -> Iterator[str]:
    things = _PAIRS.sub(lambda match: match[0].replace(" ", "\xa0"), things)
    for listed in _BETWEEN.split(things):
        thing = _trimmed(listed)
        bare = re.sub(r"(?i)^(?:(?:to|both|just|also|all (?:kinds|sorts|types) of|all things) )+", "", thing)
        if not bare or _NO_TOPIC.match(bare) or len(bare.split()) > _LONGEST:
            return
        yield re.sub(r"^(?:a good|an?|the|some|any|most) ", "", bare).replace("\xa0", " ")
        if len(listed) - len(thing) > len(" these days"):  # the list has run into a remark
            return


def _trimmed(thing: str) -> str:
    return _TAIL.sub("", _TAIL.sub("", thing)).strip(" ,")
