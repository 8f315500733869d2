"""Events with their commands, as JSON Lines or as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json, to_jsonable_python

from turnledger.audit.log import log_batches
from turnledger.audit.reports import Progress
from turnledger.audit.revisions import MALFORMED, damaged, read_event
from turnledger.audit.timeline import account_of, command_records
from turnledger.domain.values import CaseKey, stream_id
from turnledger.journal.events import split
from turnledger.journal.history import History

Format = Literal["jsonl", "csv"]

COLUMNS = (
    *("position", "id", "at", "account", "workflow", "case", "revision", "event", "version"),
    *("command", "operation", "user", "origin", "authorized_by", "card", "conversation", "turn"),
    *("redacted", "payload", "change"),
)
_MADE_BY_US = {"id", "at", "command", "card", "conversation", "turn"}
# Anything else could be taken for a formula, a number, a date or a truth value.
_PLAINLY_TEXT = re.compile(
    r"(?!(true|false)\s*$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\s./-]*\d)([^\W\d_]|[\[{])",
    re.IGNORECASE,
)


class Selection(NamedTuple):
    account: str | None
    user: str | None
    case: CaseKey | None
    since: datetime | None
    until: datetime | None


def export_rows(history: History, wanted: Selection, progress: Progress | None) -> Iterator[dict[str, Any]]:
    account, stream, read = wanted.account, None, 0
    if wanted.case:
        account = account_of(history, account, wanted.case)
        stream = stream_id(account, wanted.case)
    for batch in log_batches(history, account, history.head(), stream):
        events = [
            (event, stored)
            for position, *_, stored in batch
            if (event := read_event(position, stored))
            and (wanted.since is None or event.at >= wanted.since)
            and (wanted.until is None or event.at < wanted.until)
        ]
        commands = command_records(history, (event.command for event, _ in events))
        for event, stored in events:
            if (command := commands.get(event.command)) is None:
                raise damaged(f"The command of event {event.id}")
            if wanted.user in (None, command.user):
                origin = command.origin
                cells = (
                    *(event.position, event.id, to_jsonable_python(event.at), event.account, *event.case),
                    *(event.revision, event.name, event.version, command.id, command.operation, command.user),
                    *(origin.kind, origin.by, origin.card, command.conversation, command.turn),
                    *(event.payload is None, event.payload, _change(event.id, stored)),
                )
                yield dict(zip(COLUMNS, cells, strict=True))
        read += len(batch)
        if progress:
            progress("events", read)


def _change(event: str, stored: bytes) -> Any:
    try:
        return from_json(split(stored)[1] or b"{}").get("change")
    except MALFORMED:
        raise damaged(f"Event {event}") from None


def lines(rows: Iterable[dict[str, Any]], format: Format) -> Iterator[str]:
    if format == "jsonl":
        yield from (to_json(row, ensure_ascii=True).decode() + "\n" for row in rows)
        return
    rows = iter(rows)
    first = next(rows, None)  # A selection that fails must not leave a header that looks like an answer.
    # Without the byte order mark, a spreadsheet would not read it as UTF-8.
    yield "\ufeff" + ",".join(COLUMNS) + "\r\n"
    if first:
        yield _csv_line(first)
        yield from map(_csv_line, rows)


def _csv_line(row: dict[str, Any]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(_cell(*item) for item in row.items())
    return line.getvalue()


def _cell(column: str, value: Any) -> int | str:
    if value is None or type(value) is int:
        return "" if value is None else value
    if not isinstance(value, str):
        return to_json(value).decode()
    ours = column in _MADE_BY_US and value[:1].isalnum()
    return value if ours or not value or _PLAINLY_TEXT.match(value) else f"'{value}"
