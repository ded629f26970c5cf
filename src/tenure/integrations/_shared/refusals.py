"""A write or a call that didn't go through, as text that tells a model what to do next."""

from __future__ import annotations

import tenure
from tenure.toolkit import printable

# What a model can act on. Any other error, such as a store out of reach, is the application's to handle.
REFUSALS = (tenure.Blocked, tenure.NeedsReview, tenure.CallFailed, tenure.Conflict, tenure.Invalid, tenure.NotFound)

_MARK = "[Tenure: "
_LONGEST_CAUSE = 2000


def refusal_text(error: tenure.TenureError) -> str:
    """What the model gets in place of a tool's result, for any of `REFUSALS`."""
    cause = printable(str(error))[:_LONGEST_CAUSE]
    if isinstance(error, tenure.CallFailed) and error.status == "error":
        return cause  # an answer, though a bad one: calling again is a new call
    status, advice = _verdict(error)
    return f"{_MARK}{status}] {cause} {advice}"


def is_refusal(result: object) -> bool:
    """Whether a tool's result, as the conversation has it, says only that the call has no outcome yet."""
    return isinstance(result, str) and result.startswith(_MARK)


def _verdict(error: tenure.TenureError) -> tuple[str, str]:
    if isinstance(error, tenure.NeedsReview):
        return "held", "Nothing has happened yet. Tell the user that it waits for a person; don't try another way."
    if isinstance(error, tenure.CallFailed):
        return error.status, "Don't say that it worked or that it failed. Tell the user that it must be checked."
    if isinstance(error, tenure.Conflict) and isinstance(error.current, tenure.Record):
        return "conflict", (
            f"Call again with supersedes={error.current.id!r} if the world changed, "
            f"or with corrects={error.current.id!r} if that record was wrong."
        )
    if isinstance(error, tenure.Blocked) and error.code == "UC-08":
        return "refused", (
            "Find current grounds with recall. High risk takes verified facts; others do only at risk='low', "
            "if the stakes truly are low. If there are no such grounds, ask the user before you act."
        )
    if isinstance(error, tenure.Blocked):
        return "refused", "Don't retry, and don't reword it to get it past the rule. Tell the user."
    return "invalid", "Nothing was done. Fix the arguments, and call again."
