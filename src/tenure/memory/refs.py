"""Refs: `zone:key@time`, shorthand for the record of that key that was valid then."""

from __future__ import annotations

from datetime import datetime

from tenure.basics import times
from tenure.errors import Invalid
from tenure.memory.proposal import ZONES


def make_ref(zone: str, key: str, valid_from: datetime) -> str:
    return f"{zone}:{key}@{times.shorten(valid_from)}"


def parse_ref(text: str) -> tuple[str, str, int | None] | None:
    """(zone, key, time), with no time meaning now. `None` if the text is no ref."""
    zone, colon, rest = text.partition(":")
    if not colon or zone not in ZONES or not rest:
        return None
    key, _, moment = rest.rpartition("@")
    if key and moment[:4].isdecimal():
        try:
            return zone, key, times.start_of(moment, "The ref's time")
        except Invalid:
            if moment[4:5] == "-":  # meant as a time, unlike the end of `mail.ann@1234.example`
                raise
    return zone, rest, None
