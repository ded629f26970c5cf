"""What a server offers, gathered from all the pages of its lists."""

from __future__ import annotations

from itertools import islice
from typing import Any, TypeAlias

import mcp_types as types
import msgspec
from mcp import ClientSession, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from tenure.gateway.config import log

Json: TypeAlias = dict[str, Any]

MAX_ITEMS = 10_000
RESERVED_META = "io.modelcontextprotocol/"

# For each list: the capability under which a server declares it, and the field that names an item.
KINDS = {
    "tools": ("tools", "name"),
    "prompts": ("prompts", "name"),
    "resources": ("resources", "uri"),
    "resource_templates": ("resources", "uriTemplate"),
}


class Listing(msgspec.Struct, frozen=True, kw_only=True):
    """Each list's items in MCP's own JSON, by name. `features` are the capabilities that the server declares."""

    features: frozenset[str] = frozenset()
    tools: dict[str, Json] = {}
    prompts: dict[str, Json] = {}
    resources: dict[str, Json] = {}
    resource_templates: dict[str, Json] = {}


async def fetch(session: ClientSession, server: str, known: Listing, stale: set[str]) -> Listing:
    """`known`, with the lists of the features in `stale` read anew."""
    features = frozenset(
        feature for feature, _ in KINDS.values() if getattr(session.server_capabilities, feature, None)
    )
    lists = {kind: await _pages(session, server, kind) for kind in KINDS if KINDS[kind][0] in stale & features}
    return msgspec.structs.replace(known, features=features, **lists)


async def _pages(session: ClientSession, server: str, kind: str) -> dict[str, Json]:
    items: dict[str, Json] = {}
    cursors: set[str | None] = set()
    cursor = None
    while cursor not in cursors and max(len(items), len(cursors)) < MAX_ITEMS:
        cursors.add(cursor)
        try:
            page = await getattr(session, f"list_{kind}")(params=types.PaginatedRequestParams(cursor=cursor))
        except MCPError as error:
            if kind == "tools" or isinstance(error, ConnectionClosedError | SessionNotFoundError):
                raise
            if error.code != types.METHOD_NOT_FOUND:  # many declare resources, and have no templates
                log.warning("%s: it couldn't list its %s (error %d)", server, kind, error.code)
            return items
        for item in getattr(page, kind):
            plain = item.model_dump(by_alias=True, mode="json", exclude_none=True)
            items.setdefault(plain[KINDS[kind][1]], plain)
        if not (cursor := page.next_cursor) and len(items) <= MAX_ITEMS:
            return items
    items = dict(islice(items.items(), MAX_ITEMS))
    log.warning("%s: its list of %s is too long, or has no end; the first %d are served", server, kind, len(items))
    return items
