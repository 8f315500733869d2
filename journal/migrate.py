"""Brings a database's schema up to date. Safe when several processes start at once."""

from collections.abc import Iterable
from importlib.resources import files
from typing import Any

import psycopg

from turnledger.domain.errors import SetupError
from turnledger.domain.workflow import Workflow
from turnledger.journal.session import Connection, connect, refuse_transaction_pooling
from turnledger.journal.snapshots import AdaptedTable, table_of

_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended('turnledger.migrations', 0));"
_LEDGER = """CREATE SCHEMA IF NOT EXISTS turnledger;
CREATE TABLE turnledger.migrations (
    version integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);"""


def migrations() -> dict[int, str]:
    folder = files("turnledger.journal") / "migrations"
    return dict(sorted((int(f.name[:4]), f.read_text(encoding="utf-8")) for f in folder.iterdir()))


def table_exists(connection: Connection, table: str) -> bool:
    return bool(connection.execute("SELECT to_regclass(%s)::text", [table]).fetchall()[0][0])


def pending_statements(connection: Connection, workflows: Iterable[Workflow[Any]] = ()) -> list[str]:
    known, statements, applied = migrations(), [], set()
    if table_exists(connection, "turnledger.migrations"):
        applied = {version for (version,) in connection.execute("SELECT version FROM turnledger.migrations")}
    else:
        statements.append(_LEDGER)
    if newer := applied - known.keys():
        raise SetupError(
            f"The database is at schema version {max(newer)}, and this turnledger knows only {max(known)}. "
            "Upgrade turnledger.",
            code="database_too_new",
        )
    for version, text in known.items():
        if version not in applied:
            statements += [text.strip(), f"INSERT INTO turnledger.migrations (version) VALUES ({version});"]
    tables = {name: text for workflow in workflows for name, text in table_of(workflow).definitions.items()}
    return statements + [text.strip() for name, text in tables.items() if not table_exists(connection, name)]


def migrate(url: str, workflows: Iterable[Workflow[Any]] = ()) -> list[str]:
    """Returns the statements that it ran. An up-to-date database needs no right to create anything."""
    workflows = list(workflows)
    refuse_transaction_pooling(url)
    with connect(url) as connection:
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            raise SetupError(f"The database's encoding is {encoding}. Create it with ENCODING 'UTF8'.")
        try:
            with connection.transaction():
                connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
                connection.execute(_LOCK)
                statements = pending_statements(connection, workflows)
                for statement in statements:
                    connection.execute(statement.encode(), prepare=False)
                for table in map(table_of, workflows):
                    if isinstance(table, AdaptedTable):
                        table.check(connection)
        except psycopg.Error as error:
            raise SetupError(f"The database cannot be migrated: {str(error).splitlines()[0]}") from error
    return statements


def script(url: str, workflows: Iterable[Workflow[Any]] = ()) -> str:
    """What `migrate` would run, as one transaction for psql."""
    with connect(url) as connection:
        try:
            statements = pending_statements(connection, workflows)
        except psycopg.Error as error:
            raise SetupError(f"The database cannot be read: {str(error).splitlines()[0]}") from error
    if not statements:
        return "-- The database is up to date."
    closed = [text if text.endswith(";") else f"{text}\n;" for text in statements]
    return "\n\n".join(["BEGIN;", _LOCK, *closed, "COMMIT;"])
