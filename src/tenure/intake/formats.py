"""Telling what a file is from its content, and reading it."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tenure.basics.files import MAX_DOCUMENT_CHARS, PathLike, is_database, open_text, without_comment_lines
from tenure.basics.names import brief
from tenure.errors import Invalid
from tenure.intake import adk, documents, products, spellings, tables
from tenure.intake.parcel import Parcel
from tenure.intake.tables import Habits

ADK, MCP, MEM0, TABLE = FORMATS = ("adk", "mcp", "mem0", "table")

_MEM0_DEFAULT_LIMIT = 20
_WINDOWS_ENCODING = "cp1252"
_NOT_TEXT = {
    "PK\x03\x04": "a workbook or an archive. Save the sheet as CSV",
    "\udcd0\udccf\x11": "a workbook. Save the sheet as CSV",
    "\x1f\udc8b": "compressed. Unpack it first",
}


def read_file(
    path: PathLike,
    *,
    format: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    timezone: str | None = None,
    encoding: str | None = None,
    text: bool = False,
) -> Parcel:
    """Reads a file, and touches no store. Bad lines are in `problems`; a file that can't be read at all raises.

    `decimal` (point or comma), `dates` (dmy or mdy), `timezone` and `encoding` settle what a file leaves open.
    With `text`, a table's values stay text even where they look like numbers.
    """
    for given, known in ((format, FORMATS), (decimal, spellings.DECIMAL_MARKS), (dates, spellings.DATE_ORDERS)):
        if given is not None and given not in known:
            raise Invalid(f"{brief(given)} is not one of {', '.join(known)}.")
    if not isinstance(path, str | os.PathLike):
        raise Invalid(f"Give the path of a file, not {brief(path)}.")
    habits = Habits(decimal=decimal, dates=dates, zone=spellings.zone_named(timezone), text=text)
    parcel = Parcel(name=Path(path).name, format=format or TABLE)
    if os.path.isfile(path) and is_database(path):  # a look into a pipe would use up its start
        if format not in (None, ADK):
            raise Invalid(f"{path} is a database. Export its entries as CSV or JSON.", code="unknown_format")
        parcel.format = ADK
        adk.read_database(parcel, path, habits.zone)
        return parcel
    content = _content(path)
    start = without_comment_lines(content).lstrip()
    if not start:
        parcel.warn("The file is empty.")
    elif parcel.format != TABLE or re.match(r"\{|\[\s*[]{]", start) or re.search(r'^\{\s*"(type|id|key)"', start, re.M):
        _read_json(parcel, documents.entries_in(parcel, path, content), format, habits)
    else:
        tables.read_delimited(parcel, _decoded(parcel, path, content, encoding), habits)
    parcel.problems.sort(key=lambda each: (each.where.split()[0], int(each.where.split()[1])))
    return parcel


def _content(path: PathLike) -> str:
    if os.path.exists(path) and not os.path.isfile(path):
        raise Invalid(f"{path} is a folder or a pipe. Name a file.")
    with open_text(path, errors="surrogateescape") as file:
        content = file.read(MAX_DOCUMENT_CHARS + 1)
    for start, what in _NOT_TEXT.items():
        if content.startswith(start):
            raise Invalid(f"{path} is {what}.", code="unknown_format")
    if len(content) > MAX_DOCUMENT_CHARS:
        raise Invalid(f"{path} is longer than {MAX_DOCUMENT_CHARS:,} characters. Split it, and import each part.")
    return content.lstrip("\ufeff")


def _decoded(parcel: Parcel, path: PathLike, content: str, encoding: str | None) -> str:
    if encoding is None:
        if content.isascii() or re.search("[^\x00-\x7f\udc80-\udcff]", content):
            return content
        encoding = _WINDOWS_ENCODING
        parcel.warn("The file is not UTF-8, and was read as Windows-1252. If letters look wrong, give --encoding.")
    try:
        return Path(path).read_text(encoding, errors="surrogateescape").lstrip("\ufeff")
    except (LookupError, UnicodeError):
        raise Invalid(f"{parcel.name} can't be read as {brief(encoding)}. Name another, such as cp1251.") from None


def _read_json(parcel: Parcel, entries: documents.Entries, format: str | None, habits: Habits) -> None:
    votes = Counter(kind for _, entry in entries if (kind := _format_of(entry)))
    if format is None and entries and not votes:
        raise Invalid(
            f"{parcel.name} is JSON, but not an MCP memory file, a Mem0 export, an ADK session, "
            f"or objects with key and value. Its first entry has the fields {brief(list(entries[0][1]), 120)}.",
            code="unknown_format",
        )
    parcel.format = format or max(votes, key=votes.__getitem__, default=TABLE)
    if parcel.format == TABLE:
        rows = [(where, {tables.column_named(name): cell for name, cell in row.items()}) for where, row in entries]
        tables.read_rows(parcel, rows, habits, typed=True)
        return
    for where, entry in entries:
        with parcel.reading(where):
            if parcel.format == ADK:
                adk.read_session(parcel, where, entry)
            elif parcel.format == MCP:
                products.read_graph_entry(parcel, where, entry)
            elif "relationship" in entry and "memory" not in entry:
                products.read_mem0_relation(parcel, where, entry)
            else:
                products.read_mem0_entry(parcel, where, entry, habits.zone)
    if parcel.format == MEM0 and votes[MEM0] == _MEM0_DEFAULT_LIMIT:
        parcel.warn("It has exactly 20 memories, where Mem0's get_all stops by default. Export with a higher limit.")


def _format_of(entry: Mapping[str, Any]) -> str | None:
    if entry.get("type") in ("entity", "relation") or "entityType" in entry or "relationType" in entry:
        return MCP
    if {"key", "value"} <= set(map(tables.column_named, entry)):
        return TABLE
    return MEM0 if "memory" in entry else ADK if adk.is_session(entry) else None
