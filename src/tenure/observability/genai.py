"""Every name that goes out over OTLP. OpenTelemetry's GenAI conventions still change, so they are all here."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from tenure.observability import facts, spans
from tenure.observability.facts import Fact
from tenure.observability.spans import Span

Attributes: TypeAlias = dict[str, str | int | bool]

SCOPE = "tenure"
SERVICE = "service.name"
SYSTEM = "tenure.system.id"

_OPERATION = "gen_ai.operation.name"
_TOOL = "gen_ai.tool.name"
_MODEL = "gen_ai.request.model"
_PROVIDER = "gen_ai.provider.name"
_ERROR = "error.type"
_STATUS = "tenure.status"
_VERDICT = "tenure.verdict"
_ZONE = "tenure.zone"

# A kind of span: its operation, and the attribute that holds its name.
_OPERATIONS = {
    spans.SESSION: ("invoke_agent", "gen_ai.agent.name"),
    spans.TOOL: ("execute_tool", _TOOL),
    spans.MODEL: ("chat", _MODEL),
}
_DETAILS = {
    "call_id": "gen_ai.tool.call.id",
    "provider": _PROVIDER,
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "verdict": _VERDICT,
    "proposal_id": "tenure.proposal.id",
    "resumed": "tenure.session.resumed",
}


class Instrument(NamedTuple):
    """A histogram if it has `bounds`, else a counter."""

    name: str
    unit: str
    description: str
    bounds: tuple[float, ...] = ()


DURATION = Instrument(
    "gen_ai.client.operation.duration", "s", "Model and tool calls", tuple(0.01 * 2**step for step in range(14))
)
TOKENS = Instrument(
    "gen_ai.client.token.usage", "{token}", "Tokens of a model call", tuple(4**step for step in range(14))
)
RUNS = Instrument("tenure.runs", "{run}", "Runs that started, ended, or were found dead")
CALLS = Instrument("tenure.tool.calls", "{call}", "Outcomes of tool calls")
CHECKS = Instrument("tenure.policy.checks", "{check}", "Verdicts of the gate")
WRITES = Instrument("tenure.memory.writes", "{write}", "Steps of writes to memory")
ERRORS = Instrument("tenure.errors", "{error}", "Errors, by the layer that raised them")


def describe(span: Span, app: str, system_id: str) -> tuple[str, Attributes]:
    """A span's name and attributes. A session goes out under its app and its reference, as its id may be personal."""
    name = app if span.kind == spans.SESSION else span.name
    attributes = {
        "gen_ai.conversation.id": f"{system_id}/{span.session}",
        "tenure.run.id": span.run_id,
        "tenure.position": span.position,
        _STATUS: span.status,
        _ERROR: span.error,
        **{_DETAILS[detail]: each for detail, each in span.details.items()},
    }
    if span.kind in _OPERATIONS:
        operation, name_attribute = _OPERATIONS[span.kind]
        name, attributes = f"{operation} {name}", attributes | {_OPERATION: operation, name_attribute: name}
    elif span.kind == spans.MEMORY:
        name, attributes = f"write_memory {name}", attributes | {_ZONE: name}
    return name, _given(attributes)


def measurements(row: Fact) -> Iterator[tuple[Instrument, float, Attributes]]:
    family, _, step = row.event_type.rpartition("_")
    if family == "run":
        yield RUNS, 1, _given({_STATUS: step, "tenure.exit_reason": row.exit_reason})
    elif family == "memory_write":
        yield WRITES, 1, _given({_STATUS: step, _ZONE: row.zone})
    elif row.event_type == facts.POLICY_CHECKED:
        yield CHECKS, 1, _given({_VERDICT: row.verdict, "tenure.action": row.action})
    elif row.event_type == facts.ERROR_RAISED:
        yield ERRORS, 1, _given({"tenure.layer": row.layer, _ERROR: row.error})
    elif row.event_type == facts.CALL_FINISHED and not row.resolved:
        yield CALLS, 1, _given({_TOOL: row.tool, _STATUS: row.status})
        if row.latency_ms is not None:
            error = None if row.status == "ok" else row.status
            yield DURATION, row.latency_ms / 1000, _given({_OPERATION: "execute_tool", _TOOL: row.tool, _ERROR: error})
    elif row.event_type == facts.MODEL_FINISHED and row.model is not None:
        model = _given({_OPERATION: "chat", _MODEL: row.model, _PROVIDER: row.provider})
        if row.latency_ms is not None:
            yield DURATION, row.latency_ms / 1000, model | _given({_ERROR: row.error})
        for kind, tokens in (("input", row.input_tokens), ("output", row.output_tokens)):
            if tokens:
                yield TOKENS, tokens, model | {"gen_ai.token.type": kind}


def _given(attributes: dict[str, str | int | bool | None]) -> Attributes:
    return {name: each for name, each in attributes.items() if each is not None}
