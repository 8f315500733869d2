"""Reads the journal for an auditor. It needs a role that can only SELECT, and no Ray."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import islice
from typing import TypeVar, get_args

from turnledger.audit.explain import Explainer, Explanation, account_of_conversation
from turnledger.audit.export import Format, Selection, export_rows, lines
from turnledger.audit.findings import Finding, Verification
from turnledger.audit.log import EventPage, event_page
from turnledger.audit.reports import Progress
from turnledger.audit.rerun import Difference, Rerun, rerun
from turnledger.audit.seal import Seal, make_seal
from turnledger.audit.timeline import Commit, account_of, case_key, commit_at, commit_of, revisions_of
from turnledger.audit.verify import verify
from turnledger.domain.app import App
from turnledger.domain.errors import InvalidInput
from turnledger.domain.turns import Limits
from turnledger.journal.history import History, history

T = TypeVar("T")

_AT_ONCE = 32
_LONGEST_PAGE = 1_000


class Audit:
    """Given an `account`, it sees no other. Each call reads one consistent moment, on its own connection."""

    def __init__(self, database_url: str, app: App | None = None, *, account: str | None = None) -> None:
        self._url = database_url
        self._app = app
        self._limits = app.limits if app else Limits()
        self.account = account
        if account is not None:
            self._limits.check_id("account", account)

    def timeline(
        self, workflow: str, case_id: str, *, after: int = 0, limit: int | None = None
    ) -> AsyncIterator[Commit]:
        """A case's commits, oldest first, from the revision that follows `after`."""
        case = case_key((workflow, case_id), self._limits)
        _check_numbers(after=after, limit=limit)

        def read(past: History) -> Iterable[Commit]:
            later = (one for one in revisions_of(past, self.account, case) if one.number > after)
            return (commit_of(past, revision) for revision in islice(later, limit))

        return self._stream(read)

    async def state(
        self, workflow: str, case_id: str, *, revision: int | None = None, at: datetime | None = None
    ) -> Commit:
        """The commit that left the case as it was at a revision or a time; with neither, the latest."""
        case = case_key((workflow, case_id), self._limits)
        _check_numbers(revision=revision)
        _check_times(at)
        if revision is not None and at is not None:
            raise InvalidInput("Give a revision or a time, not both.")
        return await self._read(lambda past: commit_at(past, self.account, case, revision, at))

    def conversation(self, conversation: str) -> AsyncIterator[Explanation]:
        """Its turns, oldest first."""
        return self._stream(lambda past: Explainer(past, self.account).conversation(conversation))

    async def explain(self, subject: str) -> Explanation:
        """The turn behind the id of a turn, a command, an event or a receipt."""
        return await self._read(lambda past: Explainer(past, self.account).explain(subject))

    def explain_case(self, workflow: str, case_id: str) -> AsyncIterator[Explanation]:
        """The turn behind each of its revisions, oldest first."""
        case = case_key((workflow, case_id), self._limits)
        return self._stream(lambda past: Explainer(past, self.account).case(case))

    async def rerun(
        self,
        *,
        case: tuple[str, str] | None = None,
        conversation: str | None = None,
        since: datetime | None = None,
        progress: Progress | None = None,
        each: Callable[[Difference], None] | None = None,
    ) -> Rerun:
        """Decides finished turns again with the application's code. `each` is given every difference."""
        if (app := self._app) is None:
            raise InvalidInput("A rerun needs the application whose code is to decide. Give --app.")
        key = None if case is None else case_key(case, self._limits)
        _check_times(since)

        def read(past: History) -> Rerun:
            account = self.account
            if conversation is not None:
                account = account_of_conversation(past, account, conversation)
            if key:
                account = account_of(past, account, key)
            return rerun(
                past,
                app,
                account,
                conversation=conversation,
                case=key,
                since=since,
                progress=progress,
                each=each,
            )

        return await self._read(read)

    async def verify(
        self,
        seal: Seal | str | None = None,
        *,
        progress: Progress | None = None,
        each: Callable[[Finding], None] | None = None,
    ) -> Verification:
        """`each` is given every finding as it is made."""
        kept = Seal.parse(seal) if isinstance(seal, str) else seal
        if kept and self.account not in (None, kept.account):
            raise InvalidInput("This seal is not of this account alone. Verify it without naming an account.")
        return await self._read(lambda past: verify(past, self._app, self.account, kept, progress, each))

    async def seal(self, position: int | None = None, *, progress: Progress | None = None) -> Seal:
        """Up to `position`, or else of all that is there."""
        _check_numbers(position=position)

        def read(past: History) -> Seal:
            head = past.head()
            if position is not None and position > head:
                raise InvalidInput(f"The journal ends at position {head}, so it cannot be sealed further.")
            return make_seal(past, self.account, head if position is None else position, progress)

        return await self._read(read)

    def export(
        self,
        format: Format = "jsonl",
        *,
        user: str | None = None,
        case: tuple[str, str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        progress: Progress | None = None,
    ) -> AsyncIterator[str]:
        """One record for each event, with its line ending. `since` is included, and `until` is not."""
        if format not in get_args(Format):
            raise InvalidInput("The format must be jsonl or csv.")
        _check_times(since, until)
        if since and until and since > until:
            raise InvalidInput("The period ends before it begins.")
        wanted = Selection(
            self.account, user, None if case is None else case_key(case, self._limits), since, until
        )
        return self._stream(lambda past: lines(export_rows(past, wanted, progress), format))

    async def events(self, after: int = 0, *, limit: int = 200) -> EventPage:
        """The feed: the events that follow a cursor, in commit order."""
        _check_numbers(cursor=after, limit=limit)
        if not limit:
            raise InvalidInput("The limit must be 1 or more.")
        self._limits.check_count("events in a page", limit, _LONGEST_PAGE)
        return await self._read(lambda past: event_page(past, self.account, after, limit))

    async def _read(self, work: Callable[[History], T]) -> T:
        [result] = [one async for one in self._stream(lambda past: [work(past)])]
        return result

    async def _stream(self, work: Callable[[History], Iterable[T]]) -> AsyncIterator[T]:
        """Runs `work` on a thread, no faster than it is consumed. Leaving early closes the connection."""
        opened: list[History] = []

        def produce() -> Generator[T, None, None]:
            with history(self._url) as past:
                opened.append(past)
                yield from work(past)

        items, loop = produce(), asyncio.get_running_loop()
        thread = ThreadPoolExecutor(1, thread_name_prefix="turnledger-audit")
        try:
            while some := await loop.run_in_executor(thread, lambda: list(islice(items, _AT_ONCE))):
                for item in some:
                    yield item
        finally:
            for past in opened:
                past.abandon()
            thread.submit(items.close)
            thread.shutdown(wait=False)


def _check_numbers(**numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and not (isinstance(number, int) and 0 <= number < 2**63):
            raise InvalidInput(f"The {name} must be a whole number, 0 or more.")


def _check_times(*times: datetime | None) -> None:
    if any(time is not None and (not isinstance(time, datetime) or time.tzinfo is None) for time in times):
        raise InvalidInput("A time must be a datetime with a time zone.")
