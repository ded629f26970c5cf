"""From conversations to a persona: summaries and findings, each an observation that cites its messages."""

from tenure.learning.persona import learnt_persona

__all__ = ["learnt_persona"]
