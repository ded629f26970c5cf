"""Running the gateway on this process's standard input and output."""

from __future__ import annotations

import os

import tenure
from tenure.gateway.config import log
from tenure.gateway.door import Door
from tenure.gateway.pipes import Inbox, Outbox
from tenure.gateway.servers import Servers


def serve(servers: Servers, session: tenure.Session, *, wait: float, separator: str) -> None:
    """Returns when the client closes our input. Calls that are then under way are cancelled, and recorded."""
    outbox = Outbox(os.fdopen(os.dup(1), "wb"))
    door = Door(servers, session, outbox, wait=wait, separator=separator)
    os.dup2(2, 1)  # a stray print must not reach the client

    async def work() -> None:
        inbox = Inbox(os.fdopen(os.dup(0), "rb"), outbox, _on_junk, lambda why: log.debug("The client: %s", why))
        await door.serve(inbox)

    try:
        servers.run(work())
    finally:
        door.finish()
        outbox.drain(2)


def _on_junk(line: str) -> None:
    log.warning("Ignored a line of input that is not JSON-RPC. This command is for an MCP client; try --check.")
