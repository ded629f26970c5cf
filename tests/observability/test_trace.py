"""The span tree, and its flags."""

from contextlib import suppress

import pytest

from tenure.observability import trace
from tests.observability.support import prototype, span_line, timed_call, with_tools
from tests.support import HUMAN, dead_run, only_sqlite, refused


def shape(tree):
    return [(it["depth"], it["name"], it["status"], *it["flags"]) for it in tree["spans"]]


def test_a_session_and_those_nested_in_it(cli, system, run, s, clock):
    with_tools(run)
    with s.span("turn"):
        s.usage("model-a", input_tokens=1200, output_tokens=30, latency=0.25)
        with run.session("helper", scope="acme", parent=s) as helper:
            timed_call(helper, clock, "search", 40)
        run.session("elsewhere", scope="other", parent=s).call("search")
        s.observe("x")
    with suppress(KeyError), s.span("answer"):
        raise KeyError
    s.close()
    assert [line.partition("  2026")[0] for line in cli("trace", "main", "--check").splitlines()] == [
        "session main  ok  40.0 ms",
        "├─ span turn  ok  40.0 ms",
        "│  ├─ model model-a  ok  250.0 ms  1,200 in, 30 out",
        "│  ├─ session helper  ok  40.0 ms",
        "│  │  └─ tool search  ok  40.0 ms",
        "│  └─ memory observation  committed",
        "└─ span answer  error (KeyError)",
    ]
    refused("not_found", trace, system, "main", scope="other")
    run.session("main", scope="other")
    assert "Name the scope" in cli("trace", "main", status=1)


@only_sqlite
@pytest.mark.parametrize("role", [None, "experimental"])
def test_a_session_that_is_nested_by_id_and_left_by_an_exception(system, run, s, role):
    with suppress(KeyError), run.session("helper", scope="acme", parent="main", actor="agent:a", role=role):
        raise KeyError
    assert [(it["depth"], it["status"], it["error"]) for it in trace(system, "main", scope="acme")["spans"]] == [
        (0, "running", None),
        (1, "error", "KeyError"),
    ]


@only_sqlite
def test_a_call_that_a_death_left_without_a_result(cli, system, store):
    steps = "run.register(lambda: 1, name='pay')\ns = run.session('main', scope='acme')\n"
    dead_run(store, then=f"{steps}span = s.span('turn')\nspan.__enter__()\ns.begin_call('pay')")
    left = [(0, "main", "unfinished"), (1, "turn", "unfinished")]
    assert shape(cli("trace", "main", "--json")) == [*left, (2, "pay", "unknown", "no_result")]
    assert "1 finding" in cli("trace", "main", "--check", status=1)
    run = system.boot("agent")
    run.calls.resolve(run.inherited.calls[0], "ok", actor=HUMAN)
    run.session("main", scope="acme")
    assert shape(trace(system, "main", scope="acme")) == [*left, (2, "pay", "unknown"), (0, "main", "running")]


@only_sqlite
def test_a_call_whose_span_was_dropped_with_its_batch_is_an_orphan(system, run, s):
    with_tools(run)
    with suppress(KeyError), s.batch(), s.span("lost"):
        s.call("search")
        raise KeyError
    assert shape(trace(system, "main", scope="acme")) == [(0, "main", "running"), (0, "search", "ok", "orphan")]


@only_sqlite
def test_what_retention_erased_keeps_its_place(system, run, s, clock):
    with s.span("turn"):
        timed_call(with_tools(run) and s, clock, "search", 5)
    clock.advance(days=10)
    run.retention.adopt("transcripts", "1d", actor=HUMAN)
    run.retention.enforce()
    assert shape(trace(system, "main", scope="acme")) == [(0, "main", "running"), (1, "search", "ok")]


@only_sqlite
def test_imported_spans_may_be_anything(cli):
    lines = [
        span_line("user.message", "a", "c"),
        span_line("agent.reply", "b", "a"),
        span_line("tool.call", "c", "b", tool_name="search"),
        span_line("tool.call", "d", "b", tool_name="search"),
        span_line("tool.result", "e", "d", tool_name="search"),
        span_line("session.end", "f", "gone"),
        span_line("session.start", "g", "g"),
        *(span_line("step", f"n{number}", f"n{number - 1}" if number else None) for number in range(1100)),
    ]
    cli("init", "--from", prototype(lines))
    drawn = shape(cli("trace", "s", "--json"))
    assert drawn[1:8] == [
        (0, "user.message", "ok", "cycle"),
        (1, "agent.reply", "ok"),
        (2, "tool.call", "unknown", "no_result"),
        (2, "tool.call", "ok"),
        (3, "tool.result", "ok"),
        (0, "session.end", "ok", "orphan"),
        (0, "session.start", "ok", "cycle"),
    ]
    assert drawn[-1] == (1099, "step", "ok")
    assert "is its own ancestor" in cli("trace", "s")
