"""The fact track: its structure, and that it is a function of the ledger alone."""

import json
import signal
from pathlib import Path

import pytest

import tenure
from tenure.observability import export_track, facts
from tests.observability.support import (
    FIRST,
    MARKER,
    SECOND,
    be_busy,
    prototype,
    rows_of,
    span_line,
    timed_call,
    track_of,
    with_tools,
)
from tests.support import HUMAN, dead_run, only_sqlite, refused, start

TRACK = Path("track.jsonl")


def assert_every_row_has_a_booted_run(rows, system):
    booted = {}
    for row in rows:
        if row["event_type"] == "run_started":
            booted[row["run_id"]] = row["process_id"]
        assert booted[row["run_id"]] == row["process_id"]
        assert row.get("dead_run_id", row["run_id"]) in booted
        assert (row["system_id"], row["timestamp"][-1], type(row["layer"])) == (system.id, "Z", str)
    assert set(booted) == {run.id for run in system.runs()}


def test_every_kind_of_row_has_a_booted_run_and_no_content(system, store, clock):
    be_busy(system, clock)
    given_up = dead_run(store, "other", then="system.boot('agent')")
    system.boot("agent").abandon(given_up, actor=HUMAN, reason=MARKER)
    rows = rows_of(system)
    assert {row["event_type"] for row in rows} == set(facts.EVENT_TYPES)
    assert_every_row_has_a_booted_run(rows, system)
    assert MARKER.encode() not in track_of(system)
    in_sessions = {event.position for event in system.events() if event.session_id}
    assert all(("session" in row) == (row["position"] in in_sessions) for row in rows)
    started, finished = ({it["call_id"] for it in rows if it["event_type"] == kind} for kind in facts.EVENT_TYPES[4:6])
    assert started == finished == {call.id for call in system.calls.list()}


def test_the_same_ledger_gives_the_same_bytes(system, clock):
    be_busy(system, clock)
    whole = track_of(system)
    clock.advance(days=400)
    system.rebuild()
    assert track_of(system) == whole
    system.export("ledger.jsonl")
    with tenure.init("copy.db", source="ledger.jsonl") as copy:
        assert track_of(copy).startswith(whole)
    lines = whole.splitlines(keepends=True)
    for after in range(system.status().events + 1):
        assert track_of(system, after=after) == b"".join(it for it in lines if json.loads(it)["position"] > after)


@only_sqlite
def test_an_incremental_export_mends_a_file_that_was_cut_anywhere(system, clock):
    be_busy(system, clock)
    whole = track_of(system)
    ends = [at + 1 for at, byte in enumerate(whole) if byte == 10]
    for size in (0, 5, *ends, *(end - 30 for end in ends[::3])):
        TRACK.write_bytes(whole[:size] + b"\0" * 20_000 * (size % 5 == 0))
        done = export_track(system, TRACK, incremental=True)
        assert (TRACK.read_bytes(), done.rows) == (whole, whole[size:].count(b"\n"))


@only_sqlite
def test_an_export_survives_a_kill(system, store, s):
    with s.batch():
        for number in range(60):
            s.observe(number)
    code = """
        from tenure.observability import export, export_track
        export._STEP = 50
        export_track(tenure.open(store), "track.jsonl", incremental=True, progress=lambda *_: os.kill(os.getpid(), 9))
    """
    child = start(code, store)
    child.communicate()
    assert child.returncode in (-signal.SIGKILL, 9)
    assert 0 < TRACK.stat().st_size < len(track_of(system))
    s.observe("later")
    export_track(system, TRACK, incremental=True)
    assert TRACK.read_bytes() == track_of(system)


@pytest.mark.law("OB-02")
def test_after_an_erasure_the_file_equals_a_whole_export_again(system, clock):
    be_busy(system, clock)
    before = rows_of(system)
    export_track(system, TRACK, incremental=True)
    TRACK.chmod(0o600)
    mode = TRACK.stat().st_mode
    system.boot("ops").erase(f"{MARKER}-scope", actor=HUMAN, reason="Asked for")
    rewritten = [export_track(system, TRACK, incremental=True).rewritten for _ in range(2)]
    assert (TRACK.read_bytes(), rewritten) == (track_of(system), [True, False])
    assert b"model-a" not in TRACK.read_bytes()
    assert TRACK.stat().st_mode == mode
    after = rows_of(system)
    of_calls_and_writes = ("tool_call_started", "tool_call_finished", "memory_write_committed", "memory_write_held")
    assert [it for it in after if it["event_type"] in of_calls_and_writes] == [
        it for it in before if it["event_type"] in of_calls_and_writes
    ]


@only_sqlite
def test_a_file_that_is_not_this_track_is_left_alone(system, store, s):
    refused("conflict", export_track, system, TRACK, after=system.status().events + 1)
    system.backup("earlier.db")
    s.observe("x")
    export_track(system, TRACK)
    whole = TRACK.read_bytes()
    with tenure.init("other.db") as other, tenure.open("earlier.db") as restored:
        refused("conflict", export_track, other, TRACK, incremental=True)
        refused("conflict", export_track, restored, TRACK, incremental=True)
        restored.boot("agent").session(scope="acme").observe("y")
        refused("conflict", export_track, restored, TRACK, incremental=True)
    assert TRACK.read_bytes() == whole
    for content in (b"notes", b"notes\n", b'{"a": 1}\n', b"\xff\xfe\n", b"x" * 2_000_000):
        TRACK.write_bytes(content)
        refused("invalid", export_track, system, TRACK, incremental=True)
        assert TRACK.read_bytes() == content
    for incremental in (False, True):
        refused("invalid", export_track, system, store, incremental=incremental)


@only_sqlite
def test_the_latency_of_a_call_taken_up_again_is_that_of_its_last_request(system, run, clock):
    run.register(lambda: 1, name="ping", idempotent=True)
    run.session("main", scope="acme").begin_call("ping", {}, idempotency_key="k")
    run.shutdown()
    clock.advance(hours=5)
    later = system.boot("agent")
    later.register(lambda: 1, name="ping", idempotent=True)
    s = with_tools(later).session("other", scope="acme")
    again = s.begin_call("ping", {}, idempotency_key="k")
    timed_call(s, clock, "search", 30)
    again.finish(1)
    last = rows_of(system)[-1]
    assert (last["call_id"], last["latency_ms"]) == (again.id, 30)
    assert json.loads(track_of(system, after=last["position"] - 1)) == last


@only_sqlite
@pytest.mark.law("OB-01")
def test_imported_rows_keep_their_runs_and_those_of_no_run_are_counted(cli, store):
    lines = [
        span_line("tool.call", "a", None, tool_name="search", args=MARKER),
        span_line("tool.result", "b", "a", tool_name="search", result={"ok": False, "data": MARKER}),
        span_line("tool.call", "c", None, tool_name=f"ask {MARKER}"),
        span_line("user.message", "d", None, text=MARKER),
        span_line("tool.call", "e", None, run="unknown", tool_name="search"),
        span_line("tool.call", "f", None, run="run_" + "9" * 32, tool_name="search"),
    ]
    cli("init", "--from", prototype(lines))
    text = cli("observability", "export")
    assert "Left out 2 imported rows" in cli.err
    assert MARKER not in text
    rows = [json.loads(line) for line in text.splitlines()]
    with tenure.open(store) as system:
        assert_every_row_has_a_booted_run(rows, system)
    assert [(it["run_id"], it["dead_run_id"]) for it in rows if "dead_run_id" in it] == [(SECOND, FIRST)]
    (day,) = cli("metrics", "--until", "2025-01-01", "--json")["days"]
    assert {name: count for name, count in day["runs_by_outcome"].items() if count} == {
        "other": 1,
        "dead": 1,
        "recovered": 1,
    }
    assert {name: it["tool_calls_by_status"] for name, it in day["tools"].items()} == {
        "search": {"ok": 0, "error": 1, "timeout": 0, "blocked": 0, "unknown": 0, "running": 0},
        "other": {"ok": 0, "error": 0, "timeout": 0, "blocked": 0, "unknown": 1, "running": 0},
    }


@only_sqlite
def test_the_command_reads_and_writes_nothing_to_the_store(cli, system, s):
    s.observe("x")
    size = system.status().events
    assert cli("observability", "export", TRACK, "--json")["position"] == size
    s.observe("y")
    assert cli("observability", "export", TRACK, "--incremental", "--json")["rows"] == 3
    assert cli("observability", "export") == TRACK.read_text()
    assert cli("observability", "export", "--after", size).count("\n") == 3
    assert "FILE" in cli("observability", "export", "--incremental", status=2)
    assert system.status().events == size + 3
