"""`turnledger erase` and `turnledger redact`. Each shows what would go before it acts."""

import sys
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from turnledger.cli.audit_commands import case_option
from turnledger.cli.options import (
    AsJson,
    DatabaseUrl,
    DataDir,
    OptionalAppName,
    existing_database,
    load_app,
    run,
)
from turnledger.cli.terminal import errors, output, plain, progress_lines

if TYPE_CHECKING:
    from turnledger.audit.erase import Erasure

Account = Annotated[str, typer.Option(help="The account that holds the data.")]
Authority = Annotated[str, typer.Option(help="Who ordered this, or a ticket's number. It is kept for good.")]
Yes = Annotated[bool, typer.Option("--yes", help="Act without asking.")]
Preview = Annotated[bool, typer.Option("--preview", help="Only show what would go.")]


def register(cli: typer.Typer) -> None:
    cli.command("erase")(erase_command)
    cli.command("redact")(redact_command)


def erase_command(
    account: Account,
    authority: Authority,
    user: Annotated[str | None, typer.Option(help="This user's conversations and cases.")] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="One conversation.")] = None,
    case: Annotated[str | None, typer.Option(metavar="WORKFLOW/ID", help="One case.")] = None,
    app: OptionalAppName = None,
    yes: Yes = False,
    preview: Preview = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Erase a user, a conversation or a case, for good."""
    from turnledger.audit.erase import erase

    named = case_option(case)
    with existing_database(database_url, data_dir) as url:
        act = partial(
            erase,
            url,
            account=account,
            authority=authority,
            user=user,
            conversation=conversation,
            case=named,
            app=load_app(app) if app else None,
            progress=progress_lines(),
        )
        _preview_then_act(act, yes=yes, preview=preview, as_json=as_json)


def redact_command(
    event: Annotated[str, typer.Argument(help="The event's id, as a receipt cites it.")],
    account: Account,
    authority: Authority,
    app: OptionalAppName = None,
    yes: Yes = False,
    preview: Preview = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Remove one event's payload, for good."""
    from turnledger.audit.erase import redact

    with existing_database(database_url, data_dir) as url:
        act = partial(
            redact, url, event, account=account, authority=authority, app=load_app(app) if app else None
        )
        _preview_then_act(act, yes=yes, preview=preview, as_json=as_json)


def _preview_then_act(
    act: Callable[..., Coroutine[Any, Any, "Erasure"]], *, yes: bool, preview: bool, as_json: bool
) -> None:
    """Exits with 1 if it was asked to erase and something is still there."""
    result = run(act(preview=True))
    (errors() if as_json else output()).print(plain(_describe(result)), soft_wrap=True)
    if not (preview or result.unsettled):
        if yes or (sys.stdin.isatty() and typer.confirm("This cannot be undone. Erase?", err=True)):
            result = run(act(preview=False))
            (errors() if as_json else output()).print(plain(_describe(result)), soft_wrap=True)
        else:
            errors().print("Nothing was erased. Add --yes to act without being asked.")
    if as_json:
        typer.echo(result.model_dump_json())
    if not preview and (result.preview or result.kept):
        raise typer.Exit(1)


def _describe(result: "Erasure") -> str:
    counts = [f"  {name}: {count:,}" for name, count in result.counts.items() if count]
    verb = "Would erase" if result.preview else "Erased"
    lines = [f"{verb} {result.kind} {result.subject}", *(counts or ["  nothing is left in the journal"])]
    lines += [f"Settle this first: {one}" for one in result.unsettled]
    lines += [f"Stays in the application's tables: {'/'.join(case)}" for case in result.kept]
    if result.kept:
        lines.append("Give --app, with an erase hook on its snapshots, to erase those too.")
    return "\n".join(lines)
