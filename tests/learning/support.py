"""Conversations, and a scripted model."""

import json

from tenure.learning import learnt_persona


def talk(run, *said, session=None, scope="ana"):
    """One conversation, in which the assistant answers each line. Returns the user's messages."""
    with run.session(session, scope=scope) as s, s.batch():
        return [(s.message("user", text), s.message("assistant", "Noted."))[0] for text in said]


def tastes(system, scope="ana", **options):
    return [(each.kind, each.value) for each in learnt_persona(system, scope, **options).preferences]


def kept(system, kind, scope="ana"):
    return system.memory(scope).list(prefix=f"learnt.{kind}.")


def finding(kind, value, quote, **more):
    return {"message": 1, "kind": kind, "value": value, "quote": quote, "confidence": 0.8, "stated": True} | more


def scripted(*findings):
    """Offers each finding for the windows that hold its quote, or for all if it has `always`."""

    def model(messages, schema):
        if "summary" in schema["properties"]:
            return {"summary": "They talked."}
        window = messages[-1]["content"]
        return json.dumps({"findings": [each for each in findings if each.get("always") or each["quote"] in window]})

    return model
