"""Every error that Tenure raises, each with a stable code."""

from __future__ import annotations

from typing import Any


class TenureError(Exception):
    """The root of all of Tenure's errors. Match on `code`; the message is for people."""

    code: str = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class Invalid(TenureError):
    """The input is malformed or past a limit. Nothing was written."""

    code = "invalid"


class NotFound(TenureError):
    """The store, record, run or proposal doesn't exist, or isn't visible from here."""

    code = "not_found"


class Blocked(TenureError):
    """A law or the policy refused the act. `code` is the law's, or `denied` for a policy."""

    code = "denied"

    def __init__(
        self, message: str, *, code: str | None = None, rule_hits: tuple[str, ...] = (), proposal_id: str | None = None
    ) -> None:
        super().__init__(message, code=code)
        self.rule_hits = rule_hits or ((code,) if code else ())
        self.proposal_id = proposal_id


class NeedsReview(TenureError):
    """The write or call is held until a person approves or rejects `proposal_id`."""

    code = "needs_review"

    def __init__(self, message: str, *, proposal_id: str = "", rule_hits: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.proposal_id = proposal_id
        self.rule_hits = rule_hits


class Conflict(TenureError):
    """The write clashes with what the store holds. `current` is the record that stands, if one does."""

    code = "conflict"

    def __init__(self, message: str, *, code: str | None = None, current: Any = None) -> None:
        super().__init__(message, code=code)
        self.current = current


class CallFailed(TenureError):
    """A tool call ended as `error`, `timeout` or `unknown`. `result` is the tool's own answer, if it gave one.

    `acted` means that the tool did its work, and only its result is unusable.
    """

    code = "call_failed"

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        status: str = "error",
        call_id: str = "",
        result: Any = None,
        acted: bool = False,
    ) -> None:
        super().__init__(message, code=code)
        self.status = status
        self.call_id = call_id
        self.result = result
        self.acted = acted


class RunEnded(TenureError):
    """The run was shut down, taken over or abandoned, so it can write no more."""

    code = "run_ended"


class Unavailable(TenureError):
    """The store can't be reached or written just now."""

    code = "unavailable"


class Corrupt(TenureError):
    """Stored data is damaged or was altered."""

    code = "corrupt"


def missing_extra(extra: str, purpose: str) -> Unavailable:
    """The error for a feature whose optional dependencies aren't installed."""
    return Unavailable(
        f"{purpose} needs the `{extra}` extra. In a checkout of Tenure, run: pip install '.[{extra}]'",
        code="missing_extra",
    )
