"""Tenure: the system of record for AI agents that must work for years."""

from tenure.api.attachment import attach
from tenure.api.opening import init, open
from tenure.api.run import Run
from tenure.api.session import Session
from tenure.api.system import System
from tenure.audit.signing import Signed
from tenure.basics.limits import Limits
from tenure.calls.settling import Resolution
from tenure.errors import (
    Blocked,
    CallFailed,
    Conflict,
    Corrupt,
    Invalid,
    NeedsReview,
    NotFound,
    RunEnded,
    TenureError,
    Unavailable,
)
from tenure.journal.events import Event
from tenure.ledger.notes import Checkpoint
from tenure.memory.provenance import Provenance
from tenure.reading.explain import Explanation
from tenure.reading.memory import Memory
from tenure.reading.records import Record

__version__ = "0.1.0"

__all__ = [
    "Blocked",
    "CallFailed",
    "Checkpoint",
    "Conflict",
    "Corrupt",
    "Event",
    "Explanation",
    "Invalid",
    "Limits",
    "Memory",
    "NeedsReview",
    "NotFound",
    "Provenance",
    "Record",
    "Resolution",
    "Run",
    "RunEnded",
    "Session",
    "Signed",
    "System",
    "TenureError",
    "Unavailable",
    "attach",
    "init",
    "open",
]
