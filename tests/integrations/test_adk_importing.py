"""`tenure import` of what ADK itself writes."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from google.adk.events import Event
from google.adk.sessions import Session
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai.types import Content, Part

from tenure.integrations.adk import TenureSessionService, import_sessions
from tests.integrations.adk_scripts import CHAT, OWNER, call, runner_of, said, stored, texts, turn, wait
from tests.support import only_sqlite

STATE = {"cart": {"unitPrice": 38}, "user:name": "Ana", "app:open": True}


@pytest.fixture
def service(run):
    return TenureSessionService(run)


@pytest.fixture
def original():
    image = Part.from_bytes(data=b"\xfb\xff\x00", mime_type="image/png")
    reply = Content(role="model", parts=[Part(text="Noted"), image, call("look", someKey=1)])
    events = [said("I am vegan", state={"user:name": "Old"}), Event(author="clerk", content=reply)]
    return Session(id="chat", **OWNER, state=STATE, events=events)


def save(document):
    Path("session.json").write_text(document if isinstance(document, str) else json.dumps(document))
    return "session.json"


@only_sqlite
@pytest.mark.parametrize("style", [{"indent": 2}, {"by_alias": True, "exclude_none": True}])
def test_a_session_file_is_resumed(cli, run, system, service, original, style):
    file = save(original.model_dump_json(**style))
    assert "Would add 1 session to shop/ana" in cli("import", file, "--dry-run") and stored(service) is None
    assert "Added 1 session to shop/ana" in cli("import", file)
    assert (stored(service).events, stored(service).state) == (original.events, STATE)
    assert not any(event.evidence for event in system.events())
    runner = runner_of(run)
    turn(runner, text="Again", state_delta={"user:name": "New"})
    assert runner.agent.model.seen[0][0].text == "I am vegan"
    again = cli("import", file, "--json")
    assert (again["added"], again["known"], stored(service).state["user:name"]) == (0, 1, "New")
    assert "Leave out --scope" in cli("import", file, "--scope", "x", status=2)


@only_sqlite
def test_a_later_export_adds_its_new_events_unless_the_session_went_on_or_was_deleted(run, service, original):
    def export(text):
        original.events.append(said(text))
        return import_sessions(run, save(original.model_dump_json()))

    assert export("One").added == export("Two").added == 1
    wait(service.append_event(stored(service), said("Here")))
    assert "gone another way" in export("There").problems[0].cause
    assert texts(stored(service))[2:] == ["One", "Two", "Here"]
    wait(service.delete_session(**CHAT))
    assert export("More").known == 1 and stored(service) is None


@only_sqlite
def test_credentials_are_dropped_and_bad_events_are_named(run, system, service):
    good = {"author": "user", "timestamp": 1.5, "actions": {"requestedAuthConfigs": {"1": {"secret": "Marker"}}}}
    events = [good, {"author": "user"}, {"timestamp": 2, "content": {"parts": 7}}, 3, {"timestamp": 1.7e12}]
    file = save([{"id": "chat", "appName": "shop", "userId": "ana", "events": events}, {"appName": "a", "userId": ""}])
    summary = import_sessions(run, file)
    assert [each.where for each in summary.problems] == ["entry 2", *(f"entry 1, event {n}" for n in (2, 3, 4, 5))]
    assert "credentials" in summary.warnings[0] and "Marker" not in repr(system.payloads())
    assert import_sessions(run, file).known == len(stored(service).events) == 1


def test_a_database_of_adks_own_service(cli, service, original):
    theirs = SqliteSessionService("adk.db")
    wait(theirs.append_events(wait(theirs.create_session(**CHAT, state=STATE)), original.events))
    wait(theirs.create_session(app_name="shop", user_id="bo", session_id="gone", state={"user:name": "Bo"}))
    wait(theirs.delete_session(app_name="shop", user_id="bo", session_id="gone"))
    before = Path("adk.db").read_bytes()
    assert cli("import", "adk.db", "--json")["added"] == cli("import", "adk.db", "--json")["known"] == 1
    assert stored(service).model_dump() == stored(theirs).model_dump()
    assert wait(service.get_user_state(app_name="shop", user_id="bo")) == {"name": "Bo"}
    assert Path("adk.db").read_bytes() == before


@only_sqlite
def test_the_old_schema_needs_a_zone_and_its_pickles_are_skipped(cli, service, store):
    with closing(sqlite3.connect("old.db")) as old, old:
        old.execute("CREATE TABLE sessions (app_name, user_id, id, state, update_time)")
        old.execute("""INSERT INTO sessions VALUES ('shop', 'ana', 'chat', '{"k": 1}', '2025-06-01 10:00:00')""")
        old.execute("CREATE TABLE events (id, app_name, user_id, session_id, author, timestamp, content, actions)")
        old.executemany(
            "INSERT INTO events VALUES (?, 'shop', 'ana', 'chat', 'user', '2025-06-01 12:00:00.500000', ?, x'8004')",
            [("1", '{"role": "user", "parts": [{"text": "Hi"}]}'), ("2", "{cut")],
        )
    assert "--timezone" in cli("import", "old.db", status=1)
    told = cli("import", "old.db", "--timezone", "Europe/Oslo", status=1)
    assert "pickles" in told and "row 2 of events: Its content is not JSON" in told
    session = stored(service)
    assert (texts(session), session.events[0].timestamp, session.state) == (["Hi"], 1748772000.5, {"k": 1})
    assert "not of ADK's sessions" in cli("import", store, status=1)


@only_sqlite
@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ('"state": {"deep": ' + "[" * 700 + "]" * 700 + "}", "Flatten it"),
        ('"lastUpdateTime": 1' + "0" * 400, "not a time"),
    ],
    ids=["deep", "huge"],
)
def test_a_value_past_all_bounds_is_a_problem_of_its_session(run, service, field, cause):
    summary = import_sessions(run, save('{"id": "chat", "appName": "shop", "userId": "ana", ' + field + "}"))
    assert summary.added == 0 and cause in summary.problems[0].cause
    assert stored(service) is None
