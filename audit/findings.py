"""What `verify` reports. A finding names ids and fields, and never repeats a stored value."""

from collections import Counter
from collections.abc import Callable
from threading import Lock
from typing import Literal

from turnledger.audit.reports import Tally
from turnledger.domain.values import CaseKey, Value

Kind = Literal[
    "event_edited",
    "event_missing",
    "event_reordered",
    "event_without_command",
    "body_removed",
    "redaction_undone",
    "revision_broken",
    "case_missing",
    "case_edited",
    "command_damaged",
    "command_unauthorized",
    "receipt_forged",
    "snapshot_mismatch",
    "outside_write",
    "seal_broken",
]


class Finding(Value):
    kind: Kind
    detail: str
    account: str | None = None
    case: CaseKey | None = None
    subject: str | None = None
    """The id of the event, command, turn or stream."""


class Verification(Value):
    """`findings` holds the first 1,000, and `counts` has them all by kind."""

    clean: bool
    findings: tuple[Finding, ...]
    counts: dict[Kind, int]
    position: int
    cases: int
    events: int
    redacted: int
    commands: int
    receipts: int
    snapshots: int
    snapshots_not_checked: dict[str, str]
    """Why, for each workflow."""
    sealed: int | None
    """The events that the given seal covers."""


class Findings(Tally[Finding]):
    def __init__(self, each: Callable[[Finding], None] | None) -> None:
        super().__init__(each)
        self.kinds: Counter[Kind] = Counter()
        self._lock = Lock()

    def report(
        self,
        kind: Kind,
        detail: str,
        account: str | None = None,
        case: CaseKey | None = None,
        subject: str | None = None,
    ) -> None:
        with self._lock:
            self.kinds[kind] += 1
            self.add(Finding(kind=kind, detail=detail, account=account, case=case, subject=subject))
