"""`turnledger audit`: replay, explain, verify, seal and export. None of them writes, or starts Ray."""

import json
import re
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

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
from turnledger.cli.terminal import plain, progress_lines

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
    for command in (replay, explain, verify, seal, export):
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
    rerun: Annotated[
        bool,
        typer.Option("--rerun", help="Decide the turns again with --app; all of them, if none is named."),
    ] = False,
    since: Annotated[datetime | None, _time_option("Rerun only the turns since then.")] = None,
    app: OptionalAppName = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Show a case's or a conversation's timeline, or run recorded turns through today's code."""
    from turnledger.cli.audit_text import (
        commit_lines,
        difference_lines,
        explanation_lines,
        rerun_lines,
        value,
    )

    case, one_state = _case(subject), revision is not None or at is not None
    if (one_state and rerun) or (since and not rerun):
        raise typer.BadParameter("--since goes with --rerun, and --revision and --at without it")
    if rerun:
        with _audit(database_url, data_dir, account, app) as audit:
            conversation, each = None if case else subject, _each(difference_lines, as_json)
            report = run(
                audit.rerun(
                    case=case, conversation=conversation, since=since, progress=progress_lines(), each=each
                )
            )
        _show(report, rerun_lines, as_json)
        raise typer.Exit(1 if report.difference_count or "damaged" in report.not_rerun else 0)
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


def verify(
    seal: Annotated[str | None, typer.Option(help="A line that `audit seal` printed.")] = None,
    account: Account = None,
    app: OptionalAppName = None,
    allow_outside_writes: Annotated[
        bool, typer.Option("--allow-outside-writes", help="Report them, but do not fail for them.")
    ] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Check the journal, and name each finding. Exits with 1 if there is any."""
    from turnledger.cli.audit_text import finding_lines, verification_lines

    with _audit(database_url, data_dir, account, app) as audit:
        report = run(audit.verify(seal, progress=progress_lines(), each=_each(finding_lines, as_json)))
    _show(report, verification_lines, as_json)
    if report.counts.keys() - ({"outside_write"} if allow_outside_writes else set()):
        raise typer.Exit(1)


def seal(
    position: Annotated[int | None, typer.Option(min=0, help="Seal up to here; by default, all.")] = None,
    account: Account = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Print a digest of the journal. Keep it elsewhere, and give it to `audit verify --seal`."""
    with _audit(database_url, data_dir, account) as audit:
        made = run(audit.seal(position, progress=progress_lines()))
    print(json.dumps({"seal": str(made), **made.model_dump()}) if as_json else made)


def export(
    format: Annotated[Literal["jsonl", "csv"], typer.Option(help="JSON Lines, or CSV.")] = "jsonl",
    account: Account = None,
    user: Annotated[str | None, typer.Option(help="Only what this user's commands did.")] = None,
    case: Annotated[str | None, typer.Option(metavar="WORKFLOW/ID", help="Only this case.")] = None,
    since: Annotated[datetime | None, _time_option("From this time on.")] = None,
    until: Annotated[datetime | None, _time_option("Before this time.")] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Write events, with who caused them, to standard output."""
    named = case_option(case)
    if as_json and format == "csv":
        raise typer.BadParameter("give --json or --format csv, not both")

    async def write(audit: "Audit") -> None:
        records = audit.export(
            format, user=user, case=named, since=since, until=until, progress=progress_lines()
        )
        shown = sys.stdout.isatty()
        async for record in records:
            if shown:
                _say(record.rstrip("\r\n"))
            else:
                sys.stdout.buffer.write(record.encode())

    with _audit(database_url, data_dir, account) as audit:
        run(write(audit))


def _each(lines: Callable[[Any], Iterable[str]], as_json: bool) -> Callable[[Any], None] | None:
    return None if as_json else lambda record: _show(record, lines, False)


def _case(subject: str | None) -> tuple[str, str] | None:
    workflow, slash, case_id = (subject or "").partition("/")
    return (workflow, case_id) if slash else None


def case_option(text: str | None) -> tuple[str, str] | None:
    if text is not None and not _case(text):
        raise typer.BadParameter("write it like order/381", param_hint="--case")
    return _case(text)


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
