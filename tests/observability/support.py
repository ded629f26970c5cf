"""Small ledgers that have a bit of everything."""

import io
import json
from contextlib import suppress
from pathlib import Path

import tenure
from tenure.observability import export_track
from tests.support import HUMAN, QUOTE, held

MARKER = "zq7marker"
SYSTEM = "sys_" + "a" * 32
FIRST, SECOND, THIRD = ("run_" + digit * 32 for digit in "123")


def track_of(system, **options):
    file = io.BytesIO()
    export_track(system, file, **options)
    return file.getvalue()


def rows_of(system):
    return [json.loads(line) for line in track_of(system).splitlines()]


def with_tools(run):
    run.register(lambda **arguments: arguments, name="search", read_only=True)
    run.register(lambda **arguments: arguments, name="pay")
    return run


def timed_call(s, clock, tool, milliseconds, error=None):
    call = s.begin_call(tool, {})
    clock.advance(milliseconds=milliseconds)
    return call.fail(error) if error else call.finish("done")


def be_busy(system, clock):
    """Everything that a caller says or names has the marker in it."""
    with suppress(KeyError), system.boot("agent") as run:
        scope, name = f"{MARKER}-scope", f"{MARKER}-session"
        s = with_tools(run).session(name, scope=scope, actor=f"human:{MARKER}", on_behalf_of=MARKER, persona=MARKER)
        s.message("user", MARKER)
        s.record("order.placed", {"by": MARKER})
        s.remember(f"{MARKER}.key", MARKER, provenance=QUOTE)
        with suppress(tenure.Conflict):
            s.remember(f"{MARKER}.key", f"another {MARKER}", provenance=QUOTE)
        with suppress(tenure.Blocked):
            s.propose({"schema_version": 3, "zone": MARKER, "value": MARKER})
        agent = run.session(scope=scope, actor=f"agent:{MARKER}", parent=s)
        run.approve(held(agent.remember, f"{MARKER}.held", MARKER, provenance=QUOTE), actor=HUMAN)
        with suppress(ValueError), s.span("turn"):
            s.call("search", {"query": MARKER}, idempotency_key=MARKER)
            doubtful = timed_call(s, clock, "pay", 40, TimeoutError(MARKER))
            held(s.call, "pay", {"to": MARKER})
            s.usage("model-a", provider="maker", input_tokens=100, output_tokens=20, cached_tokens=60, latency=0.5)
            s.usage("model-a", error=f"Refused: {MARKER}")
            raise ValueError(MARKER)
        run.calls.resolve(doubtful.call_id, "ok", actor=HUMAN, result=MARKER, reason=MARKER)
        raise KeyError(MARKER)
    system.boot("agent").shutdown()


def span_line(event_type, span, parent, run=FIRST, **payload):
    links = {"_trace_id": "t", "_span_id": span, "_parent_span_id": parent}
    when = "2025-01-01T10:00:05Z"
    return {"event_type": event_type, "run_id": run, "timestamp": when, "session_id": "s", "payload": payload | links}


def prototype(lines):
    """The first run died and the second recovered it, and shut down. The third died."""

    def line(event_type, run, minute, **payload):
        ids = {"system_id": SYSTEM, "process_id": "proc_" + run[4:], "run_id": run}
        return {"event_type": event_type, "ts": 1735725600.0 + 60 * minute, "payload": ids | payload}

    runs = [
        line("system.boot", FIRST, 0, boot_mode="cold"),
        line("system.boot", SECOND, 1, boot_mode="recover", recovered_from_run_id=FIRST),
        line("system.shutdown", SECOND, 2, exit_reason=f"asked to by {MARKER}"),
        line("system.boot", THIRD, 3, boot_mode=MARKER, process_id=MARKER, recovered_from_run_id=FIRST),
    ]
    Path("old/observability").mkdir(parents=True)
    for name, content in (("events.jsonl", runs), ("observability/observability_events.jsonl", lines)):
        Path("old", name).write_text("".join(json.dumps(each) + "\n" for each in content))
    return "old"
