"""What a policy is asked about. The fields are those of `cedar/schema.cedarschema`."""

from __future__ import annotations

from typing import Any

import msgspec

ACTIONS = ("observe", "remember", "retract", "decide", "erase")


class Question(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    action: str
    actor: str
    scope: str
    persona: str = ""
    on_behalf_of: str = ""
    zone: str = ""
    key: str = ""
    provenance: tuple[str, str, str] = ("", "", "")
    trust: str = ""
    confidence: int = -1
    risk: str = ""
    promotion: bool = False
    replaces: int = 0
    replaces_trust: str = ""
    replaces_more_trusted: bool = False
    secret: bool = False
    has_schema: bool = False
    generation: int = 3

    def as_cedar_request(self) -> dict[str, Any]:
        """Callers' text travels as data in the request, and is never spliced into Cedar."""
        context = msgspec.structs.asdict(self)
        del context["action"]
        context["provenance"] = dict(zip(("type", "source", "verified_by"), self.provenance, strict=True))
        kind, _, name = self.actor.partition(":")
        return {
            "principal": {"type": kind.capitalize(), "id": name},
            "action": {"type": "Action", "id": self.action},
            "resource": {"type": "Scope", "id": self.scope},
            "context": msgspec.json.encode(context).decode(),
        }


CONTEXT_FIELDS = frozenset(Question.__struct_fields__) - {"action"}
