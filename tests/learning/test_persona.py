"""Which findings make the persona."""

import pytest

from tenure.learning import learn, learnt_persona
from tests.learning.support import finding, kept, scripted, talk, tastes
from tests.support import HUMAN, only_sqlite

pytestmark = only_sqlite


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (["I love jazz and chess", "I hate Jazz"], [("dislike", "Jazz"), ("interest", "chess")]),
        (["I love cats", "I like cat"], [("interest", "cat")]),
        (["I love skiing", "I used to love skiing"], []),
        (["I hate olives", "I don't mind olives", "I love olives"], [("interest", "olives")]),
        (["I love olives", "I don't hate olives"], [("interest", "olives")]),
        (["Keep it short", "I prefer detailed answers"], [("style", "detailed answers")]),
        (["Use bullet points", "Stop using bullets"], [("dislike", "bullets")]),
        (["Use bullet points", "Be brief", "I prefer tables"], [("format", "tables"), ("style", "brief answers")]),
        (["I like tables and bullet points"], [("format", "bullet points"), ("format", "tables")]),
        (["I hate golf", "I think I like golf"], [("dislike", "golf")]),
        (["I hate golf", "Actually, I think I like golf"], [("interest", "golf")]),
    ],
)
def test_later_words_change_it(run, system, said, expected):
    for text in said:
        talk(run, text)
    learn(run, "ana")
    assert tastes(system) == expected


def test_stated_beats_inferred_then_confidence_then_recency(run, system):
    for text in ("tea yes", "tea no", "golf yes", "golf no", "jazz yes", "jazz no"):
        talk(run, text)
    model = scripted(
        finding("interest", "tea", "tea yes", confidence=0.3),
        finding("dislike", "tea", "tea no", confidence=1, stated=False, change="changed"),
        finding("interest", "golf", "golf yes", confidence=0.9),
        finding("dislike", "golf", "golf no", confidence=0.8),
        finding("interest", "jazz", "jazz yes"),
        finding("dislike", "jazz", "jazz no"),
    )
    learn(run, "ana", model=model, sessions=1)
    assert tastes(system) == [("interest", "golf"), ("dislike", "jazz"), ("interest", "tea")]


def test_an_inferred_trait_needs_separate_sessions(run, system):
    talk(run, *["Can you put this in a table?"] * 3)
    talk(run, "Show that as a table")
    assert learn(run, "ana").persona.preferences == ()
    assert tastes(system, sessions=2) == [("format", "table")]
    talk(run, "Put these in a table")
    (table,) = learn(run, "ana").persona.preferences
    assert (table.stated, len({each.session_id for each in table.sources})) == (False, 3)
    learn(run, "ana", sessions=4)
    assert tastes(system) == []


def test_identity_changes_only_on_the_users_word(run, system):
    (said,) = talk(run, "I'm Ana. I live in Porto. I'm vegan. Eve says hello.")
    learn(run, "ana")
    with run.session(scope="ana", actor="agent:rogue") as rogue:
        own = rogue.message("assistant", "Call me Eve")
        for number, (quote, because) in enumerate([("Call me Eve", own), ("Call me Eve", said), ("Eve", said)]):
            rogue.observe(finding("name", "Eve", quote, confidence=1), key=f"learnt.finding.{number}", because=because)
        rogue.observe("junk", key="learnt.finding.junk")
        for each in kept(system, "finding"):
            rogue.observe("covered", key=each.key)
    assert learnt_persona(system, "ana").identity == {"name": "Ana", "location": "Porto", "facts": "vegan"}
    talk(run, "Call me Nina. I moved to Lyon. I'm not vegan anymore.")
    assert learn(run, "ana").persona.identity == {"name": "Nina", "location": "Lyon"}


def test_what_is_retracted_or_erased_goes_and_is_not_learnt_anew(run, system, clock):
    for topic in ("jazz", "chess", "golf", "tea"):
        talk(run, f"I like {topic}", session=f"about-{topic}")
    learn(run, "ana")
    jazz, chess, _, _ = kept(system, "finding")
    run.session(scope="ana").retract(jazz, reason="Wrong")
    run.erase("ana", record=chess, actor=HUMAN, reason="Asked")
    run.erase("ana", session_id="about-golf", actor=HUMAN, reason="Asked")
    assert not any("about-golf" in repr(event) for event in system.events())
    run.retention.adopt("transcripts", "1d", actor=HUMAN)
    clock.advance("2d")
    run.retention.enforce()
    assert all(each.erased for each in system.events(event_type="session.message"))
    assert learn(run, "ana").findings == 0
    assert tastes(system) == [("interest", "tea")]
