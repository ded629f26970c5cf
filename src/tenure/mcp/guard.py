"""What stands before any HTTP app of ours: a check of Host and Origin, and a bearer token."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import os
import re
import secrets
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tenure.basics.files import read_text
from tenure.basics.names import brief
from tenure.errors import Invalid, Unavailable

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")
_TOKEN = re.compile(r"[!-~]{16,1024}")


class SiteGuard:
    """Lets a request through from no web page but the server's own or one of `origins`.

    With `loopback`, Host must name this machine or one of `origins` too, which defeats DNS rebinding.
    With `has_pages`, a page is the server's own under whatever name the server is reached.
    """

    def __init__(
        self, app: ASGIApp, *, loopback: bool = True, origins: Iterable[str] = (), has_pages: bool = False
    ) -> None:
        self._loopback = loopback
        self._has_pages = has_pages
        self._origins = [checked_origin(each) for each in origins]
        self._hosts = {_name_in(each.partition("://")[2]) for each in self._origins}
        # A browser's preflight carries no token, so it is answered before `app` asks for one.
        self._cross_origin = CORSMiddleware(
            app,
            allow_origins=self._origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["Mcp-Session-Id", "Retry-After", "Idempotent-Replayed"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._cross_origin(scope, receive, send)
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        local = is_loopback(_name_in(host))
        # Any name but this machine's may have been rebound to us.
        own = [f"{scope['scheme']}://{host}"] if local or self._has_pages else []
        answer: ASGIApp = self._cross_origin
        if any(origin.lower() not in self._origins + own for origin in headers.getlist("origin")):
            answer = _refusal(403, "origin", "This Origin is not allowed. The operator can add it with --allow-origin.")
        elif self._loopback and not local and _name_in(host) not in self._hosts:
            answer = _refusal(421, "host", "This Host is not served. The operator can add its URL with --allow-origin.")
        return await answer(scope, receive, send)


class Guard(SiteGuard):
    """Wants the token too."""

    def __init__(self, app: ASGIApp, token: str, *, loopback: bool = True, origins: Iterable[str] = ()) -> None:
        self._app = app
        self._digest = _digest(checked_token(token))
        super().__init__(self._with_token, loopback=loopback, origins=origins)

    async def _with_token(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(_digest(token.strip()), self._digest):
            return await self._app(scope, receive, send)
        advice = "The token is missing or wrong. Send the header `Authorization: Bearer TOKEN`."
        refusal = _refusal(401, "unauthenticated", advice)
        refusal.headers["WWW-Authenticate"] = 'Bearer realm="tenure"'
        return await refusal(scope, receive, send)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def checked_token(token: str) -> str:
    if not _TOKEN.fullmatch(token):
        raise Invalid("A token is 16 to 1,024 ASCII characters with no spaces. Make one with `openssl rand -hex 32`.")
    return token


def checked_origin(origin: str) -> str:
    """As a browser would send it."""
    scheme, _, authority = origin.lower().removesuffix("/").partition("://")
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*", scheme) or not _name_in(authority):
        raise Invalid(f"An origin is a scheme and a host, such as https://chat.example.com; not {brief(origin)}.")
    return f"{scheme}://{authority}".removesuffix({"http": ":80", "https": ":443"}.get(scheme, ""))


def token_in(path: Path) -> str:
    """The token that the file holds. A missing file is made, with a new token that only its owner can read."""
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, "token")
                draft.touch(0o600)
                draft.write_text(secrets.token_urlsafe(32) + "\n")
                with suppress(FileExistsError):  # of two servers that start together, both use the first one's
                    os.link(draft, path)
    except OSError as error:
        raise Unavailable(f"Can't write a token to {path}: {error.strerror}. Name another --token-file.") from None
    return checked_token(read_text(path).strip())


def _name_in(authority: str) -> str:
    match = _AUTHORITY.fullmatch(authority)
    return (match[1] or match[2]) if match else ""


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _refusal(status: int, code: str, message: str) -> JSONResponse:
    return JSONResponse({"error": message, "code": code}, status)
