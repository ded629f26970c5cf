"""`tenure observability`: the fact track, and the export over OTLP."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

import tenure
from tenure.basics import times
from tenure.basics.names import without_passwords
from tenure.cli.options import DURATION, check_output, common, reading
from tenure.cli.output import count, emit, progress_bar, say

_POSITION = click.IntRange(0, 2**62 - 1)


@click.group()
def observability() -> None:
    """Export the fact track, or send spans and metrics over OTLP."""


@observability.command()
@click.argument("file", required=False)
@click.option("--incremental", is_flag=True, help="Add to FILE only the rows that it lacks.")
@click.option("--after", type=_POSITION, default=0, metavar="POSITION", help="Only rows past this position.")
@common
def export(file: str | None, incremental: bool, after: int) -> None:
    """Print the fact track as JSON Lines, or write it to FILE."""
    from tenure.observability import export_track

    path = None if file == "-" else file
    if incremental and (path is None or after):
        raise click.UsageError("--incremental takes a FILE, and goes on from where that stops. Else use --after alone.")
    if path is not None:
        check_output(path)
    with reading() as system, progress_bar("Exporting") as progress:
        if path is None:
            done = export_track(system, sys.stdout.buffer, after=after)
        else:
            done = export_track(system, path, incremental=incremental, after=after, progress=progress)
    if done.unjoined:
        say(f"Left out {count(done.unjoined, 'imported row')} with no run to join.", err=True)
    if path is not None:
        why = " It was written anew, because of an erasure." if done.rewritten else ""
        summary = f"Wrote {count(done.rows, 'row')} to {path}, through position {done.position}.{why}"
        emit({"file": path, **{name: getattr(done, name) for name in done.__struct_fields__}}, summary)


@observability.command()
@click.option("--endpoint", metavar="URL", help="An OTLP/HTTP receiver. Default: $OTEL_EXPORTER_OTLP_ENDPOINT.")
@click.option("--position-file", default="tenure-otlp.json", show_default=True, help="Where the position is saved.")
@click.option("--after", type=_POSITION, default=0, metavar="POSITION", help="Where to begin, if none is saved.")
@click.option("--only", type=click.Choice(("traces", "metrics")), help="For a receiver that takes one signal.")
@click.option("--timeout", type=DURATION, default="10s", show_default=True, help="For each request.")
@click.option("--follow", "-f", is_flag=True, help="Go on sending, and retry what fails, until Ctrl-C.")
@click.option("--interval", type=DURATION, default="1s", show_default=True, help="Between sendings, with --follow.")
@common
def otlp(position_file: str, only: str | None, follow: bool, interval: str, **options: Any) -> None:
    """Send the spans and metrics that are new since the last time."""
    from tenure.observability import OtlpExporter

    check_output(position_file)
    with reading() as system, _complaints() as complaints:
        exporter = OtlpExporter(system, position_file, signals=[only] if only else ["traces", "metrics"], **options)

        def send() -> dict[str, int]:
            complaints.clear()
            try:
                return exporter.send()
            except tenure.Unavailable as error:
                raise click.ClickException(" ".join([str(error), *complaints[:1]])) from None

        if not follow:
            sent = send()
            counts = f"{count(sent['spans'], 'span')} and {count(sent['points'], 'metric point')}"
            emit(sent, f"Sent {counts}, through position {sent['position']}.")
            return
        failing = False
        with suppress(KeyboardInterrupt):
            while True:
                try:
                    send()
                    failing = False
                except click.ClickException as error:
                    if not failing:
                        say(f"tenure: {without_passwords(error.message)}", err=True)
                    failing = True
                time.sleep(times.duration(interval, "--interval") / times.SECOND)


@contextmanager
def _complaints() -> Iterator[list[str]]:
    """The SDK tells why a request failed only to its log."""
    import logging

    class Keeper(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            kept.append(f"The exporter said: {record.getMessage()[:300]}")

    kept: list[str] = []
    log, keeper = logging.getLogger("opentelemetry"), Keeper(logging.WARNING)
    log.addHandler(keeper)
    try:
        yield kept
    finally:
        log.removeHandler(keeper)
