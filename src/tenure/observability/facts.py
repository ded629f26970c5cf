"""One row of the fact track. It has references, statuses and measures, and nothing that anyone said."""

from __future__ import annotations

from typing import Annotated

import msgspec

RUN_STARTED = "run_started"
RUN_FINISHED = "run_finished"
RUN_RECOVERED = "run_recovered"
RUN_ABANDONED = "run_abandoned"
CALL_STARTED = "tool_call_started"
CALL_FINISHED = "tool_call_finished"
POLICY_CHECKED = "policy_check_finished"
WRITE_PROPOSED = "memory_write_proposed"
WRITE_COMMITTED = "memory_write_committed"
WRITE_BLOCKED = "memory_write_blocked"
WRITE_HELD = "memory_write_held"
MODEL_FINISHED = "model_call_finished"
ERROR_RAISED = "error_raised"

# An error's layer is that of what failed, so it is not here.
LAYER_OF = {
    **dict.fromkeys((RUN_STARTED, RUN_FINISHED, RUN_RECOVERED, RUN_ABANDONED), "runtime"),
    **dict.fromkeys((CALL_STARTED, CALL_FINISHED), "tool"),
    POLICY_CHECKED: "policy",
    **dict.fromkeys((WRITE_PROPOSED, WRITE_COMMITTED, WRITE_BLOCKED, WRITE_HELD), "memory"),
    MODEL_FINISHED: "model",
}
EVENT_TYPES = (*LAYER_OF, ERROR_RAISED)
LAYERS = ("runtime", "tool", "policy", "model", "application")  # those that can raise an error
TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class Fact(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """`position` is that of the event it comes from. `scope` and `session` are the envelope's references."""

    position: Count
    event_type: str
    timestamp: str
    layer: str
    system_id: str
    process_id: str | None
    run_id: str
    scope: int | None = None
    session: int | None = None
    imported: bool = False
    app: str | None = None
    boot_mode: str | None = None
    dead_runs: tuple[str, ...] = ()
    exit_reason: str | None = None
    dead_run_id: str | None = None
    established_by: str | None = None
    call_id: str | None = None
    tool: str | None = None
    resumed: bool = False
    status: str | None = None
    resolved: bool = False
    proposal_id: str | None = None
    action: str | None = None
    verdict: str | None = None
    rule_hits: tuple[str, ...] = ()
    zone: str | None = None
    model: str | None = None
    provider: str | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cached_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    latency_ms: Annotated[float, msgspec.Meta(ge=0, le=1e300)] | None = None
    error: str | None = None
