"""`tenure gateway`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

import tenure
from tenure.basics.names import check_name
from tenure.cli.options import ACTOR, Checked, common, scope_option, store, wants_json
from tenure.cli.output import emit, say, table

if TYPE_CHECKING:
    from tenure.gateway.servers import ServerStatus

log = logging.getLogger("tenure.gateway")

_NAME = Checked("name", lambda text: check_name(text, "name"))


class _Log(logging.Handler):
    """Lines on stderr, the SDK's too. No traceback is shown: it could quote a part of a secret."""

    redact: Callable[[str], str] = staticmethod(str)

    def emit(self, record: logging.LogRecord) -> None:
        cause = f" ({record.exc_info[0].__name__})" if record.exc_info and record.exc_info[0] else ""
        say(f"tenure gateway: {self.redact(record.getMessage())}{cause}", err=True)


@contextmanager
def _logging(level: int) -> Iterator[_Log]:
    handler, before = _Log(), log.level
    log.setLevel(level)
    logging.root.addHandler(handler)
    try:
        yield handler
    finally:
        logging.root.removeHandler(handler)
        log.setLevel(before)


@click.command()
@click.argument("config")
@click.option("--check", is_flag=True, help="Start the servers, show what they offer, and stop.")
@scope_option
@click.option("--actor", type=ACTOR, default="agent:mcp-client", show_default=True, help="Who makes the calls.")
@click.option(
    "--session",
    "session_id",
    type=_NAME,
    default="gateway",
    show_default=True,
    help="Resumed at each start, so that a call of unknown outcome isn't made again after a crash.",
)
@click.option("--app", type=_NAME, default="tenure-gateway", show_default=True, help="The app that its run is of.")
@click.option(
    "--wait",
    type=click.FloatRange(0, 3600),
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="How long after the start a list waits for slow servers.",
)
@click.option(
    "--separator",
    type=click.Choice([".", "_", "__", "-"]),
    default=".",
    show_default=True,
    help="Between server and tool, for clients that refuse dots. The ledger and policy always see a dot.",
)
@common
def gateway(
    config: str, check: bool, scope: tuple[str, ...], actor: str, session_id: str, app: str, wait: float, separator: str
) -> None:
    """Serve other MCP servers through the gate, on stdio.

    CONFIG is a JSON file with an "mcpServers" object, as MCP clients keep it.
    """
    from tenure.gateway import connect, read_config

    if wants_json() and not check:
        raise click.UsageError("--json goes with --check.")
    with _logging(logging.WARNING if check else logging.INFO) as handler:
        wanted = read_config(config)  # before a run starts
        with (
            tenure.open(store()) as system,
            system.boot(app, recover=not check) as run,
            connect(run, wanted, wait=0) as servers,
        ):
            handler.redact = servers.secrets.hide
            if not check:
                from tenure.gateway.stdio import serve

                for call in run.calls.list(status="unknown", app=app):
                    log.warning(
                        "%s to %s may have acted. Find out, and run `tenure calls resolve`.", call.id, call.tool
                    )
                with run.session(session_id, scope=scope, actor=actor) as session:
                    serve(servers, session, wait=wait, separator=separator)
                return
            servers.wait()
            found = servers.status()
    emit(found, lambda: _show(found))
    if any(each.state != "up" for each in found):
        raise click.exceptions.Exit(1)


def _show(found: list[ServerStatus]) -> None:
    rows = (
        (
            each.name,
            "up" if each.state == "up" else "failed",
            len(each.tools),
            each.resources,
            each.prompts,
            each.problem,
        )
        for each in found
    )
    table(("server", "state", "tools", "resources", "prompts", "problem"), rows, empty="")
    for name in (name for each in found for name in each.held):
        say(f"{name} has changed, and is held. See `tenure capabilities accept --help`.")
