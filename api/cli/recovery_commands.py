"""turnledger status and turnledger recover"""

from datetime import UTC, datetime
from typing import Annotated

import typer

from turnledger.cli.options import (
    AppName,
    AsJson,
    DatabaseUrl,
    DataDir,
    ModelName,
    RayAddress,
    existing_database,
    load_app,
    run,
)


def register(cli: typer.Typer) -> None:
    cli.command()(status)
    cli.command()(recover)


def status(data_dir: DataDir = None, database_url: DatabaseUrl = None, as_json: AsJson = False) -> None:
    """Show unfinished turns, the outbox's backlog, unknown outcomes and hosts."""
    from turnledger.cli.terminal import output, plain
    from turnledger.journal.unfinished import read_status

    with existing_database(database_url, data_dir) as url:
        found = read_status(url)
    if as_json:
        print(found.model_dump_json())
        return
    turns = f"{found.unfinished_turns:,}"
    if found.oldest_turn_at:
        turns += f" ({found.abandoned_turns:,} with no live host; oldest {_ago(found.oldest_turn_at)})"
    oldest_send = f" (oldest {_ago(found.oldest_send_at)})" if found.oldest_send_at else ""
    lines = [
        f"Unfinished turns  {turns}",
        f"Outbox backlog    {found.outbox_backlog:,}{oldest_send}",
        f"Unknown outcomes  {found.unknown_outcomes:,}",
        f"Live hosts        {sum(host.alive for host in found.hosts)}",
        *(
            f"  {host.name}  {'alive' if host.alive else 'gone'}, heartbeat {_ago(host.heartbeat_at)}"
            for host in found.hosts
        ),
    ]
    output().print(plain("\n".join(lines)), soft_wrap=True)


def recover(
    app: AppName,
    wait: Annotated[float, typer.Option(min=0, help="Stop after this many seconds with no progress.")] = 15,
    model: ModelName = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    ray_address: RayAddress = None,
    as_json: AsJson = False,
) -> None:
    """Finish the turns that a crash left behind. Exits with 1 if some remain."""
    import json

    from turnledger.actors.recover import recover_turns
    from turnledger.runtime import start

    loaded = load_app(app)
    with existing_database(database_url, data_dir) as url:
        running = start(loaded, model=model, database_url=url, ray_address=ray_address)
        settled, remaining = run(recover_turns(url, running, patience=wait))
    if as_json:
        print(json.dumps({"settled": settled, "remaining": remaining}))
    else:
        print(f"Turns settled: {settled:,}. Still unfinished: {remaining:,}.")
    raise typer.Exit(1 if remaining else 0)


def _ago(moment: datetime) -> str:
    return f"{max(0, (datetime.now(UTC) - moment).total_seconds()):,.0f} s ago"
