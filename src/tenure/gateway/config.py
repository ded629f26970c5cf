"""The `mcpServers` file that MCP clients share, and Tenure's own settings in it.

No message made here shows a value of the config: any of them may be a credential.
"""

from __future__ import annotations

import difflib
import logging
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

from tenure.basics.documents import read_document
from tenure.basics.files import PathLike
from tenure.basics.names import brief
from tenure.capabilities import Budget, Descriptor
from tenure.capabilities.redaction import Redactor
from tenure.errors import Invalid

log = logging.getLogger("tenure.gateway")

Seconds = Annotated[float, msgspec.Meta(gt=0, le=7 * 86_400)]

SHORTEST_SECRET = 6  # "1" and "true" are in every text, and to hide them would show what they are

_SECTIONS = ("mcpServers", "servers", "mcp_servers")
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_KEYS = ("command", "args", "env", "cwd", *_URL_KEYS, "headers", "type", "transport", "disabled", "enabled", "tenure")
_NO_SLIPS = ("Tools", "_tools", "transportType", "comment", "tags")  # the ends of other clients' keys
_HTTP_TYPES = ("http", "streamablehttp")
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_UNPASSABLE = re.compile("[\x00\ud800-\udc7f\udd00-\udfff]")  # the other surrogates stand for bytes of a path
_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}|\$\{input:[^}]*\}")


class ToolSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the operator says of a tool. It outranks what the server says."""

    read_only: bool | None = None
    idempotent: bool | None = None
    destructive: bool | None = None
    trusted: bool | None = None
    timeout: Seconds | None = None
    retries: int | None = None
    backoff: float | None = None
    fallback: str | None = None
    cost: float | None = None
    budgets: tuple[dict[str, Any], ...] | None = None
    secrets: tuple[str, ...] | None = None
    hidden: bool | None = None

    def stated(self) -> dict[str, Any]:
        """The settings that were given, as fields of a descriptor, and `hidden`."""
        given = {name: field for name, field in msgspec.structs.asdict(self).items() if field is not None}
        return given | ({"budgets": [Budget(**each) for each in self.budgets]} if self.budgets else {})


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `tenure` key of a server. In `tools`, `*` stands for every tool."""

    timeout: Seconds = 60.0
    startup_timeout: Seconds = 60.0
    check_every: Seconds = 30.0
    restarts: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 5
    restart_window: Seconds = 300.0
    tools: dict[str, ToolSettings] = {}


class Server(msgspec.Struct, frozen=True, kw_only=True):
    """It has a `command` or a `url`. `secrets` are the values that must be neither recorded nor logged."""

    name: str
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    settings: Settings = Settings()
    secrets: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Server {self.name!r}>"


class Secrets:
    """Those of all the servers, since one may read another's: a file server can be asked for the config itself."""

    def __init__(self, servers: list[Server]) -> None:
        whole = [secret for server in servers for secret in server.secrets]
        parts = {part for secret in whole for part in (secret, *map(str.strip, secret.splitlines()))}  # logs go by line
        self.values = tuple(sorted(part for part in parts if len(part) >= SHORTEST_SECRET))
        self._redactor = Redactor(self.values, (), None)

    def hide(self, text: str) -> str:
        return str(self._redactor(text))


def read_config(config: PathLike | Mapping[str, Any]) -> list[Server]:
    """The enabled servers of a file, or of a mapping in the same form."""
    if not isinstance(config, Mapping | str | os.PathLike):
        raise Invalid(f"A config is a path or a mapping, not a {type(config).__name__}.")
    path = None if isinstance(config, Mapping) else os.path.expanduser(config)
    document: Any = config if path is None else read_document(path)
    where = path or "The config"
    sections = [key for key in _SECTIONS if key in document] if isinstance(document, Mapping) else []
    if len(sections) != 1 or not isinstance(entries := document[sections[0]], Mapping):
        raise Invalid(f'{where} needs one object "mcpServers", as in {{"mcpServers": {{"files": {{"command": …}}}}}}.')
    if "tenure" in document:
        raise Invalid(f'{where} has "tenure" at its top. Move those settings into each server that they are for.')
    servers = []
    for name, entry in entries.items():
        try:
            server = _Entry(name, entry, path).server()
        except Invalid as error:
            raise Invalid(f"{where}, server {brief(name)}: {error}") from None
        servers += [server] if server else []
    if not servers:
        raise Invalid(f"{where} has no enabled server. Add one.")
    for short, long in ((a.name, b.name) for a in servers for b in servers if b.name.startswith(f"{a.name}.")):
        raise Invalid(f"{where}: the tools of {short!r} and {long!r} could share a name. Rename one.")
    return servers


class _Entry:
    def __init__(self, name: object, entry: object, path: str | None) -> None:
        if not isinstance(entry, Mapping):
            raise Invalid('it must be an object, with a "command" or a "url".')
        self._name, self._path = name, path
        self._entry = {key: value for key, value in entry.items() if value is not None}
        self._secrets: list[str] = []

    def server(self) -> Server | None:
        entry, name = self._entry, self._name
        if self._flag("disabled", False) or not self._flag("enabled", True):
            return None
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise Invalid("its name starts its tools' names, so use up to 64 letters, digits, '_', '-' and '.'.")
        self._check_keys()
        ways = [key for key in ("command", *_URL_KEYS) if key in entry]
        if len(ways) != 1:
            raise Invalid('give it either a "command" or a "url".')
        self._check_type(local=ways == ["command"])
        place = self._local() if ways == ["command"] else self._remote(ways[0])
        if self._is_this_gateway(place.get("args", ())):
            log.warning("%s: left out, because it is this gateway itself", name)
            return None
        try:
            settings = msgspec.convert(entry.get("tenure", {}), Settings)
            for tool, given in settings.tools.items():  # now, and not once the server is up
                Descriptor(f"{name}.{tool}", **{k: v for k, v in given.stated().items() if k != "hidden"})
        except (msgspec.ValidationError, TypeError, UnicodeError) as error:
            raise Invalid(f'in "tenure": {error}. Mend that setting.') from None
        return Server(name=name, settings=settings, secrets=tuple(self._secrets), **place)

    def _check_keys(self) -> None:
        """Clients add keys of their own, so an unknown one is an error only if it looks like a slip."""
        for key in map(str, self._entry.keys() - set(_KEYS)):
            if key in Settings.__struct_fields__ and key != "timeout":
                raise Invalid(f'move "{key}" into its "tenure" object.')
            if not key.endswith(_NO_SLIPS) and (meant := difflib.get_close_matches(key.lower(), _KEYS, 1, 0.66)):
                raise Invalid(f'Tenure can\'t apply {brief(key)}. Did you mean "{meant[0]}"?')
            log.warning("%s: %s is not a setting of Tenure's, and has no effect", self._name, brief(key))

    def _check_type(self, *, local: bool) -> None:
        named = self._entry.get("type", self._entry.get("transport"))
        kind = re.sub("[-_]", "", str(named).lower())
        if kind == "sse":
            raise Invalid("the old SSE transport isn't supported. Use the server's streamable HTTP URL, often /mcp.")
        if named is not None and kind not in (("stdio", "local") if local else _HTTP_TYPES):
            raise Invalid(f'its "type" must be "{"stdio" if local else "http"}", or be left out.')
        for key in ("headers",) if local else ("args", "env", "cwd"):
            if self._entry.get(key):
                raise Invalid(f'"{key}" means nothing beside a "{"command" if local else "url"}". Remove it.')

    def _local(self) -> dict[str, Any]:
        command, args = self._text(self._entry["command"], "command").strip(), self._entry.get("args", [])
        if not command or not isinstance(args, list | tuple):
            raise Invalid('"command" names one program, and "args" is a list of its arguments.')
        env = self._table("env")
        if bad := [name for name in env if not name or "=" in name or _UNPASSABLE.search(name)]:
            raise Invalid(
                f'a name in "env" is empty, or holds "=" or a NUL ({len(bad)} in all). Write "NAME": "value".'
            )
        cwd = None
        if self._entry.get("cwd"):
            folder = os.path.dirname(os.path.abspath(self._path)) if self._path else os.getcwd()
            cwd = os.path.join(folder, os.path.expanduser(self._text(self._entry["cwd"], "cwd")))
            if not os.path.isdir(cwd):
                raise Invalid('its "cwd" is not a folder. A relative one starts from the config\'s folder.')
        arguments = tuple(self._text(each, "args") for each in args)
        return {"command": os.path.expanduser(command), "args": arguments, "env": env, "cwd": cwd}

    def _remote(self, key: str) -> dict[str, Any]:
        url = self._text(self._entry[key], key).strip()
        try:
            parts = urlsplit(url)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not sound:
            raise Invalid(f'"{key}" must be an http:// or https:// URL.')
        headers = {name: value.strip() for name, value in self._table("headers").items()}
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name) or not (value.isascii() and value.isprintable()):
                raise Invalid('each of "headers" is "Name": "value", in ASCII and on one line.')
            self._secrets.append(value.partition(" ")[2])  # the token of "Bearer token"
        self._secrets += [parts.password or "", unquote(parts.password or ""), parts.query]
        self._secrets += [value for _, value in parse_qsl(parts.query)]
        return {"url": url, "headers": headers}

    def _table(self, key: str) -> dict[str, str]:
        table = self._entry.get(key, {})
        if not isinstance(table, Mapping):
            raise Invalid(f'"{key}" must be an object of names and values.')
        texts = {str(name): self._text(value, key) for name, value in table.items() if value is not None}
        self._secrets += texts.values()
        return texts

    def _text(self, value: object, key: str) -> str:
        if isinstance(value, int):  # a port or a flag, written without quotes. A float would lose its spelling
            return str(value).lower()
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(text, str) or _UNPASSABLE.search(text):
            raise Invalid(
                f'"{key}" takes text, with no NUL in it and no half of a surrogate pair. Put the value in quotes.'
            )
        return _VARIABLE.sub(lambda match: self._variable(match, key), text)

    def _variable(self, match: re.Match[str], key: str) -> str:
        name, default = match["name"], match["default"]
        if name is None:
            raise Invalid(f'"{key}" asks an editor for input. Use ${{NAME}}, and set that variable.')
        if default is not None and not os.environ.get(name):
            return default
        if name not in os.environ:
            raise Invalid(f'"{key}" needs the environment variable {name}. Set it, or write ${{{name}:-default}}.')
        if key in ("env", "headers", *_URL_KEYS):
            self._secrets.append(os.environ[name])
        return os.environ[name]

    def _flag(self, key: str, default: bool) -> bool:
        flag = self._entry.get(key, default)
        if not isinstance(flag, bool):
            raise Invalid(f'"{key}" is true or false, without quotes.')
        return flag

    def _is_this_gateway(self, args: tuple[str, ...]) -> bool:
        """A client's own config lists the gateway, which would otherwise start itself without end."""
        own = self._path and os.path.realpath(self._path)
        return "gateway" in args and any(os.path.realpath(os.path.expanduser(each)) == own for each in args)
