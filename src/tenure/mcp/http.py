"""Serving over streamable HTTP."""

from __future__ import annotations

import hashlib
import os
import socket
from pathlib import Path
from typing import Any

import platformdirs
import uvicorn
from mcp.server import Server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.types import ASGIApp

from tenure.basics.names import Scope, scope_text
from tenure.errors import Invalid

PATH = "/mcp"

_GRACE_SECONDS = 3


def create_app(server: Server[Any]) -> Starlette:
    """It checks nothing, so put a `Guard` before it. A host that mounts it must run its lifespan too."""
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    return server.streamable_http_app(streamable_http_path=PATH, transport_security=unchecked)


def default_token_file(system_id: str, scope: Scope) -> Path:
    """One for each scope, so that a client of one can't use another's server. Its name doesn't give the scope away."""
    digest = hashlib.sha256(f"{system_id}/{scope_text(scope)}".encode()).hexdigest()[:16]
    return platformdirs.user_config_path("tenure", appauthor=False) / system_id / f"mcp-{digest}.token"


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # the second is a name that can't be encoded
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such address"
        raise Invalid(f"Can't listen on {host}, port {port}: {cause}. Choose another --host or --port.") from None
    # asyncio sets this only on sockets of its own making. Without it, each answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}{PATH}"


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Uvicorn finishes the calls under way at a signal, and then raises it again, which is what ends the run."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # a client may have put its token in the URL
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    uvicorn.Server(config).run([listener])
