"""`turnledger audit`: replay, explain, verify, seal and export. None of them writes, or starts Ray."""

import re
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from turnledger.cli.options import (
    AsJson,
    DatabaseUrl,
    DataDir,
    OptionalAppName,
    existing_database,
    load_app,
    run,
)
from turnledger.cli.terminal import errors, plain

if TYPE_CHECKING:
    from turnledger.audit.audit import Audit

Account = Annotated[str | None, typer.Option(help="See only this account.")]


def _time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        raise typer.BadParameter("write it like 2026-03-01 or 2026-03-01T09:30+01:00") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _time_option(help: str) -> Any:
    return typer.Option(parser=_time, metavar="TIME", help=f"{help} ISO 8601; UTC unless it has an offset.")


def register(cli: typer.Typer) -> None:
    audit = typer.Typer(help="Replay, explain, verify and export the journal.", no_args_is_help=True)
    for command in (replay, explain):
        audit.command()(command)
    cli.add_typer(audit, name="audit")


def replay(
    subject: Annotated[
        str | None, typer.Argument(help="A case, like order/381, or a conversation's id.")
    ] = None,
    account: Account = None,
    revision: Annotated[
        int | None, typer.Option(min=0, help="Show the case's state at this revision.")
    ] = None,
    at: Annotated[datetime | None, _time_option("Show the case's state at this time.")] = None,
    app: OptionalAppName = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Show a case's or a conversation's timeline, or run recorded turns through today's code."""
    from turnledger.cli.audit_text import commit_lines, explanation_lines, value

    case, one_state = _case(subject), revision is not None or at is not None
    if subject is None:
        raise typer.BadParameter("name a case, like order/381, or a conversation's id")
    if one_state and not case:
        raise typer.BadParameter("--revision and --at need a case, like order/381")
    with _audit(database_url, data_dir, account) as audit:
        if case and one_state:
            commit = run(audit.state(*case, revision=revision, at=at))
            _show(commit, lambda c: [*commit_lines(c), f"state: {value(c.state)}"], as_json)
        elif case:
            run(_show_all(audit.timeline(*case), commit_lines, as_json))
        else:
            run(_show_all(audit.conversation(subject), explanation_lines, as_json))


def explain(
    subject: Annotated[
        str, typer.Argument(help="A turn's, receipt's or event's id, or a case like order/381.")
    ],
    account: Account = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Say why something happened: the words, the decision, who clicked, and what committed."""
    from turnledger.cli.audit_text import explanation_lines

    with _audit(database_url, data_dir, account) as audit:
        if case := _case(subject):
            run(_show_all(audit.explain_case(*case), explanation_lines, as_json))
        else:
            _show(run(audit.explain(subject)), explanation_lines, as_json)


def _case(subject: str | None) -> tuple[str, str] | None:
    workflow, slash, case_id = (subject or "").partition("/")
    return (workflow, case_id) if slash else None


@contextmanager
def _audit(
    url: str | None, folder: Path | None, account: str | None, app: str | None = None
) -> Iterator["Audit"]:
    from turnledger.audit.audit import Audit

    loaded = load_app(app) if app else None
    with existing_database(url, folder) as found:
        yield Audit(found, loaded, account=account)


def _say(line: str) -> None:
    print(plain(re.sub("[\n\u2028\u2029]", "\ufffd", line)).plain)


def _show(record: Any, lines: Callable[[Any], Iterable[str]], as_json: bool) -> None:
    if as_json:
        print(record.model_dump_json(ensure_ascii=True))
    else:
        for line in lines(record):
            _say(line)


async def _show_all(
    records: AsyncIterator[Any], lines: Callable[[Any], Iterable[str]], as_json: bool
) -> None:
    async for record in records:
        _show(record, lines, as_json)
