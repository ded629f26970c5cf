"""Persona files as people and the prototype write them."""

import json
from pathlib import Path

import pytest

import tenure
from tenure.personas import Card, Personas
from tenure.personas.files import read_persona_file
from tests.support import only_sqlite, refused

BUNDLE = """\
# The support desk
Name: desk
identity: {locale: no, build: 1.10}
preferences:
  - {kind: Format, value: table, confidence: 0.8, stated: false}
cards:
  - name: triage
    how:
      - Read it
      - Rank it
    condition: a ticket comes in
    output:
"""
PROFILE = {
    "user_id": "u1",
    "name": "Mei",
    "locale": "zh-CN",
    "description": "A teacher",
    "preferences": {"answer_style": "concise", "languages": ["zh", "en"], "likes": ["茶"], "dislikes": ["jargon"]},
}
STATE = {
    "id": "u1",
    "name": None,
    "country": "SG",
    "interests": ["chess"],
    "interests_confidence": 0.7,
    "dislikes": None,
    "dislikes_confidence": None,
    "format_preferences": ["table"],
    "format_preferences_confidence": "high",
    "answer_style": "warm",
    "answer_style_confidence": None,
    "sources": ["session-1"],
}
CARD = {
    "card_type": "persona",
    "id": "mei",
    "version": "1.0",
    "identity": {"name": "Mei"},
    "traits": ["curious", "exact"],
    "preferences": {"interests": ["chess"], "pace": "slow"},
    "format_rules": ["Use tables"],
    "style_rules": {"tone": "calm"},
    "behavior_rules": ["Ask first", "Never guess"],
    "update_rules": {"min_sessions": 3},
    "mood": "sunny",
}


def read(text, name="file.yaml", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return read_persona_file(name, name=None, keys=None)


def preferences_of(persona):
    return [(each.kind, each.value, each.confidence, each.stated) for each in persona.preferences]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_yaml_is_read_as_it_was_written(encoding, newline):
    persona = read(BUNDLE.replace("\n", newline), encoding=encoding).persona
    assert (persona.name, persona.identity) == ("desk", {"locale": "no", "build": "1.10"})
    assert persona.cards == (Card(name="triage", mechanism="Read it\nRank it", conditions=("a ticket comes in",)),)
    assert preferences_of(persona) == [("format", "table", 0.8, False)]


def test_cards_come_one_or_several_to_a_file():
    for text in ("name: a\n---\nname: b\n", "- name: a\n- name: b", '# note\n[{"name": "a"}, {"name": "b"}]'):
        assert read(text).persona.cards == (Card(name="a"), Card(name="b"))


def test_the_prototypes_three_shapes():
    profile, state, card = (read(json.dumps(each), "p.json") for each in (PROFILE, STATE, CARD))
    assert profile.persona.identity == {
        "name": "Mei",
        "locale": "zh-CN",
        "description": "A teacher",
        "languages": "zh, en",
    }
    assert [each[:2] for each in preferences_of(profile.persona)] == [
        ("style", "concise"),
        ("dislike", "jargon"),
        ("interest", "茶"),
    ]
    assert preferences_of(state.persona) == [
        ("style", "warm", 0.5, False),
        ("format", "table", 0.9, False),
        ("interest", "chess", 0.7, False),
    ]
    assert (state.persona.name, state.persona.identity) == ("u1", {"country": "SG"})
    assert card.persona.identity == {"name": "Mei", "traits": "curious, exact", "pace": "slow"}
    assert [each.value for each in card.persona.preferences] == ["Use tables", "tone: calm", "chess"]
    assert [each.mechanism for each in card.persona.cards] == ["Ask first\nNever guess", "min_sessions: 3"]
    assert (profile.notes, "sources" in state.notes[0], "mood" in card.notes[0]) == ((), True, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no persona"),
        ("name: a\ngoal: [", "line 2"),
        ("name: a\ngaol: b", "no field 'gaol'"),
        ("name: a\nname: b", "twice"),
        ("goal: b", "no name"),
        ("name: !!python/name:os.getcwd x", "tag"),
        ("name: &a [*a]", "nests"),
        (
            "a: &a [x]\n"
            + "".join(f"{c}: &{c} [{f'*{p}, ' * 9}]\n" for p, c in zip("abcdefg", "bcdefgh", strict=True)),
            "aliases",
        ),
        ("preferences: [{kind: mood, value: x}]", "Preference 1"),
        ("preferences: [{kind: style, value: x, confidence: 80}]", "0 to 1"),
        ("card_type: tool", "card_type"),
    ],
    ids=lambda given: given[:12],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    message = str(refused("invalid", read, text))
    assert "file.yaml" in message
    assert cause in message


@only_sqlite
def test_init_brings_the_personas_of_a_prototypes_folder(cli, store):
    Path("old").mkdir()
    identity = {"system_id": "sys_" + "a" * 32}
    for name, content in (("system_identity", identity), ("persona", PROFILE), ("persona_state", {"card_type": 1})):
        Path("old", f"{name}.json").write_text(json.dumps(content), encoding="utf-8")
    cli("init", "--from", "old", "--json")
    assert "persona_state.json" in cli.err
    with tenure.open(store) as system:
        assert Personas(system, "prototype").get("persona").identity["name"] == "Mei"
