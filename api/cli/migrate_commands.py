"""`turnledger migrate`."""

import json
from typing import Annotated

import typer

from turnledger.cli.options import AsJson, DatabaseUrl, DataDir, OptionalAppName, existing_database, load_app


def register(cli: typer.Typer) -> None:
    cli.command("migrate")(migrate_command)


def migrate_command(
    app: OptionalAppName = None,
    sql: Annotated[bool, typer.Option("--sql", help="Print the statements, and run nothing.")] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Bring the database's schema up to date. With --app, also create its snapshot tables."""
    from turnledger.journal.migrate import migrate, migrations, script

    workflows = list(load_app(app).workflows.values()) if app else []
    version = max(migrations())
    with existing_database(database_url, data_dir) as url:
        if sql:
            text = script(url, workflows)
            typer.echo(json.dumps({"version": version, "sql": text}) if as_json else text)
            return
        changed = bool(migrate(url, workflows))
    told = f"The database is {'now' if changed else 'already'} at schema version {version}."
    typer.echo(json.dumps({"version": version, "changed": changed}) if as_json else told)
