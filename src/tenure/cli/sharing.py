"""`tenure share` and `tenure receive`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from tenure.cli.options import SCOPE, acting, actor_option, check_output, common, scope_option, write_file
from tenure.cli.output import count, emit, say, scope_label, value_text
from tenure.cli.peers import peers_of

if TYPE_CHECKING:
    import tenure
    from tenure.federation import Delivery


@click.command()
@click.argument("records", metavar="RECORD...", nargs=-1)
@click.option("--output", "-o", metavar="FILE", help="Where to write the bundle. Default: stdout.")
@click.option("--to", metavar="PEER", help="Only this peer can receive it. Default: any that has pinned us.")
@click.option("--retractions", is_flag=True, help="Add the retractions that are yet to be passed on.")
@click.option("--scope", type=SCOPE, help="The scope of the records. A ref is in `default` unless this is given.")
@actor_option
@common
def share(
    records: tuple[str, ...],
    output: str | None,
    to: str | None,
    retractions: bool,
    scope: tuple[str, ...] | None,
    actor: str,
) -> None:
    """Make a signed bundle of records, for a peer."""
    if not records and not retractions:
        raise click.UsageError("Name the records to share, or give --retractions.")
    if output is not None:
        check_output(output)
    with acting() as run:
        peers, memory = peers_of(run), run.system.memory(scope or "default")
        chosen = [memory.record(each).id if scope or ":" in each else each for each in records]
        chosen += peers.withdrawn(to) if retractions else []
        bundle = peers.share(chosen, to=to, actor=actor) if chosen else None
    if bundle is None:
        whom = f"for {to}" if to else "among the records that were shared without --to"
        raise click.ClickException(f"No retraction waits {whom}, so there is no bundle.")
    if output is None:
        click.echo(bundle.to_json(), nl=False)
        return
    write_file(output, bundle.to_json())
    held = {name: [each["record"] for each in bundle.document[name]] for name in ("records", "retractions")}
    counts = " and ".join(count(len(ids), name.removesuffix("s")) for name, ids in held.items() if ids)
    emit({"file": output, "to": bundle.document["to"]} | held, f"Wrote {counts} to {output}.")


@click.command()
@click.argument("file")
@scope_option
@click.option("--generation", type=click.IntRange(1, 2**31), default=3, help="The generation written: 3.")
@actor_option
@common
def receive(file: str, scope: tuple[str, ...], generation: int, actor: str) -> int:
    """Check a peer's bundle, and keep its records as observations."""
    with acting(generation) as run:
        delivery = peers_of(run).receive(file, scope=scope, actor=actor)
    emit(delivery, lambda: _report(delivery))
    return int(bool(delivery.refused))


def _report(delivery: Delivery) -> None:
    groups = {"Filed": delivery.filed, "Had already": delivery.known, "Retracted": delivery.retracted}
    for verb, records in (groups | {"  Resting on that:": delivery.resting}).items():
        for record in records:
            say(f"{verb} {_line(record)}")
    for origin, reason in delivery.refused.items():
        say(f"Left out {origin}: {reason}", err=True)
    if delivery.filed:
        say("These are observations. `tenure remember` makes a fact of one, with --because ID --promote.")
    elif not any(groups.values()) and not delivery.refused:
        say("Nothing here is changed by it.")


def _line(record: tenure.Record) -> str:
    said = f"{record.key} = {value_text(record.value)}" if record.key else value_text(record.value)
    return f"{record.id} in {scope_label(record.scope)}: {said}"
