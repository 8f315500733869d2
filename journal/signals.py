"""The totals of the signals, which outlive the hosts that counted them."""

from typing import NamedTuple

from turnledger.journal.queries import as_json, sql
from turnledger.journal.reader import Reader
from turnledger.journal.session import Connection


class Report(NamedTuple):
    """What a host has counted since its last report, by series."""

    host: str
    number: int
    amounts: dict[str, float]


def add_report(report: Report, connection: Connection) -> None:
    """The same report again adds nothing."""
    if report.number == 1:
        connection.execute(sql("forget_signal_reports"), {})
    connection.execute(sql("add_signals"), report._asdict() | {"amounts": as_json(report.amounts)})


def totals(reader: Reader) -> dict[str, float]:
    return dict(reader.rows("signal_totals"))
