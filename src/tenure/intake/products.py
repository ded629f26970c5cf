"""The entries of other memory products: the MCP reference server's, and Mem0's."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping
from datetime import UTC, date, datetime, tzinfo
from hashlib import sha256
from typing import Any

from tenure.basics.names import brief, check_name
from tenure.errors import Invalid
from tenure.intake import spellings
from tenure.intake.parcel import Item, Parcel

_LONGEST_NAME = 100


def read_graph_entry(parcel: Parcel, where: str, entry: Mapping[str, Any]) -> None:
    """The server gives no ids, so a key is made from what the entry says."""
    kind = entry.get("type") or ("relation" if "relationType" in entry else "entity")
    if kind == "relation":
        ends = [_text(entry, name) for name in ("from", "relationType", "to")]
        key = f"relation.{_digest(*ends)}"
        parcel.add(Item(where=where, key=key, value=" ".join(ends), details=_rest(entry, "type")))
    elif kind == "entity":
        _read_entity(parcel, where, entry)
    else:
        raise Invalid(f"Its type is {brief(kind)}, not entity or relation.")


def _read_entity(parcel: Parcel, where: str, entry: Mapping[str, Any]) -> None:
    name, observations = _text(entry, "name"), entry.get("observations") or []
    if not isinstance(observations, list):
        raise Invalid(f"Its observations are {brief(observations)}, not a list.")
    plain = unicodedata.normalize("NFC", name)
    key = f"entity.{plain if len(plain) <= _LONGEST_NAME else plain[:_LONGEST_NAME] + _digest(plain)}"
    details = _rest(entry, "type", "observations")
    kind = entry.get("entityType")
    parcel.add(Item(where=where, key=key, value=f"{name} ({kind})" if kind else name, details=details))
    for text in observations:
        with parcel.reading(where):
            if not isinstance(text, str) or not text.strip():
                raise Invalid(f"The observation {brief(text)} of {brief(name)} is not text.")
            parcel.add(Item(where=where, key=f"{key}.{_digest(text)}", value=text, details=details))


def read_mem0_entry(parcel: Parcel, where: str, entry: Mapping[str, Any], zone: tzinfo | None) -> None:
    text, user = _text(entry, "memory"), entry.get("user_id")
    user = None if user in (None, "") else check_name(str(user), "user_id")
    try:
        start = _time(entry, "updated_at", zone) or _time(entry, "created_at", zone)
    except Invalid as error:
        if error.code != "naive":
            raise
        start = None
        parcel.warn("Times with no zone are kept only in the provenance. Give --timezone to date those memories.")
    own_id = entry.get("id")
    parcel.add(
        Item(
            where=where,
            key=f"mem0.{_digest(user or '', text) if own_id in (None, '') else own_id}",
            value=text,
            start=start,
            end=_time(entry, "expiration_date", zone),
            user=user,
            details=_rest(entry, "memory"),  # nested, so that its run_id can't be taken for one of ours
        )
    )


def read_mem0_relation(parcel: Parcel, where: str, entry: Mapping[str, Any]) -> None:
    """With its graph store on, Mem0 lists these beside the memories."""
    ends = [_text(entry, name) for name in ("source", "relationship", "target" if "target" in entry else "destination")]
    parcel.add(Item(where=where, key=f"relation.{_digest(*ends)}", value=" ".join(ends), details=_rest(entry)))


def _time(entry: Mapping[str, Any], name: str, zone: tzinfo | None) -> date | None:
    given: Any = entry.get(name)
    if given in (None, ""):
        return None
    try:
        if type(given) in (int, float):
            return datetime.fromtimestamp(float(given), UTC)
        return spellings.time_in(str(given), None, zone)
    except (ValueError, OverflowError, OSError):
        raise Invalid(f"{name} {brief(given)} is not a time in seconds since 1970.") from None
    except Invalid as error:
        raise Invalid(f"{name} {error}", code=error.code) from None


def _text(entry: Mapping[str, Any], name: str) -> str:
    given = entry.get(name)
    if not isinstance(given, str) or not given.strip():
        raise Invalid(f"It needs text in {name!r}" + (f", not {brief(given)}." if name in entry else "."))
    return given


def _rest(entry: Mapping[str, Any], *used: str) -> dict[str, Any]:
    return {"fields": {name: field for name, field in entry.items() if name not in used and field is not None}}


def _digest(*texts: str) -> str:
    return sha256(unicodedata.normalize("NFC", "\0".join(texts)).encode(errors="surrogatepass")).hexdigest()[:12]
