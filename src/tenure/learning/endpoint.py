"""A model behind an OpenAI-compatible chat endpoint."""

from __future__ import annotations

import http.client
import json
import re
import urllib.error
import urllib.request
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import monotonic, sleep
from typing import Any
from urllib.parse import urlsplit

from tenure.basics import times
from tenure.basics.names import brief, check_name
from tenure.errors import CallFailed, Invalid
from tenure.learning.asking import Declined

_PASSING = (408, 409, 429, 500, 502, 503, 504, 529)
_OF_THE_CONTENT = (400, 413, 422)
_LONGEST_REPLY, _LONGEST_WAIT, _FIRST_WAIT = 4 * 1024 * 1024, 60.0, 0.5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _Passing(Exception):
    """A failure that another try may not meet."""

    def __init__(self, what: str, wait: float | None = None, status: str = "error") -> None:
        self.what, self.wait, self.status = what, wait, status


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would hand the key to another host."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


class Endpoint:
    """`url` is the API's base, such as `http://localhost:8080/v1`. `timeout` is for one try.

    `options` are further fields of each request, such as `temperature` or `max_tokens`.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: times.Duration = 120,
        retries: int = 3,
        options: dict[str, Any] | None = None,
    ) -> None:
        self._url, self._host = _checked(url)
        self.model = check_name(model, "model")
        if api_key and not re.fullmatch(r"[!-~]+", api_key.strip()):
            raise Invalid("The API key holds a space or a character that no key has. Copy it again.")
        if type(retries) is not int or retries < 0:
            raise Invalid(f"retries is a whole number, 0 or more, not {brief(retries)}.")
        self._key = api_key.strip() if api_key else None
        self._timeout = times.duration(timeout, "timeout") / times.SECOND
        self._retries, self._options = retries, options or {}
        proxies = urllib.request.ProxyHandler({} if self._host in _LOOPBACK else None)
        self._opener = urllib.request.build_opener(proxies, _NoRedirects)

    def __call__(self, messages: list[dict[str, str]], schema: dict[str, Any]) -> str:
        """The text of the model's reply; empty if it gave none."""
        shape = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}
        body = json.dumps({"model": self.model, "messages": messages, "response_format": shape} | self._options)
        tries = 0
        while True:
            try:
                return self._content(self._post(body.encode()))
            except _Passing as failure:
                wait = min(_FIRST_WAIT * 2**tries, _LONGEST_WAIT) if failure.wait is None else failure.wait
                tries += 1
                if wait > _LONGEST_WAIT:
                    raise self._failed(f"{failure.what}, and asks for a wait of {wait:.0f} s. Try later.") from None
                if tries > self._retries:
                    raise self._failed(
                        f"{failure.what} (tries: {tries}). Check it, and try again.", failure.status
                    ) from None
                sleep(wait)

    def __repr__(self) -> str:
        return f"<Endpoint {self.model!r} at {self._host}>"

    def _post(self, body: bytes) -> bytes:
        headers = {"Content-Type": "application/json", "User-Agent": "tenure"}
        headers |= {"Authorization": f"Bearer {self._key}"} if self._key else {}
        deadline = monotonic() + self._timeout
        try:
            try:
                with self._opener.open(
                    urllib.request.Request(self._url, body, headers), timeout=self._timeout
                ) as reply:
                    return self._read(reply, deadline)
            except urllib.error.HTTPError as refusal:
                with refusal:
                    raise self._refused(refusal) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, TimeoutError):
                raise _Passing(f"gave no answer in {self._timeout:g} s", status="timeout") from None
            raise _Passing(f"can't be reached: {brief(str(cause), 120)}") from None

    def _read(self, reply: http.client.HTTPResponse, deadline: float) -> bytes:
        """In pieces, since a socket's timeout doesn't end a reply that trickles."""
        received = bytearray()
        while piece := reply.read1(65536):
            received += piece
            if monotonic() > deadline:
                raise TimeoutError
            if len(received) > _LONGEST_REPLY:
                raise self._failed("sent more than 4 MiB. Check the URL.")
        return bytes(received)

    def _refused(self, refusal: urllib.error.HTTPError) -> Exception:
        if refusal.code in _PASSING:
            return _Passing(f"answered {refusal.code}", _retry_after(refusal.headers.get("Retry-After", "")))
        said = refusal.read(2000).decode(errors="replace").replace(self._key or "\0", "***")
        check = "the API key" if refusal.code in (401, 403) else "the URL, the model's name and the size of the window"
        kind = Declined if refusal.code in _OF_THE_CONTENT else CallFailed
        return self._failed(f"answered {refusal.code}: {brief(said, 300)}. Check {check}.", kind=kind)

    def _content(self, reply: bytes) -> str:
        try:
            content = json.loads(reply)["choices"][0]["message"].get("content")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise _Passing("sent something that is not a chat completion") from None
        return content if isinstance(content, str) else ""

    def _failed(self, what: str, status: str = "error", kind: type[CallFailed] = CallFailed) -> CallFailed:
        return kind(f"The model at {self._host} {what}", code="model_failed", status=status)


def _checked(url: object) -> tuple[str, str]:
    """The URL of chat completions, and its host. No message repeats the URL, which may hold a key."""
    try:
        parts = urlsplit(url) if isinstance(url, str) and re.fullmatch(r"[!-~]+", url) else None
        usable = parts and parts.scheme in ("http", "https") and parts.port != 0 and parts.username is None
        host = parts.hostname.encode("idna").decode() if parts and parts.hostname else None
    except ValueError:
        usable = host = parts = None
    if not (parts and usable and host):
        raise Invalid("An endpoint is an http or https URL with no login in it, such as http://localhost:8080/v1.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    return parts._replace(path=path, fragment="").geturl(), host


def _retry_after(header: str) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header.strip()):
        return float(header)
    try:
        return max((parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds(), 0)
    except (ValueError, TypeError):
        return None
