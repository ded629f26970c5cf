"""From conversations to a persona: summaries and findings, each an observation that cites its messages."""

from tenure.learning.endpoint import Endpoint
from tenure.learning.english import extract
from tenure.learning.findings import Finding
from tenure.learning.persona import learnt_persona
from tenure.learning.pipeline import Learnt, learn

__all__ = ["Endpoint", "Finding", "Learnt", "extract", "learn", "learnt_persona"]
