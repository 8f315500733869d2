"""Reads the journal for an auditor. It needs a role that can only SELECT, and no Ray."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import islice
from typing import TypeVar

from turnledger.audit.explain import Explainer, Explanation
from turnledger.audit.timeline import Commit, commit_at, commit_of, revisions_of
from turnledger.domain.app import App
from turnledger.domain.errors import InvalidInput
from turnledger.domain.turns import Limits
from turnledger.domain.values import CaseKey
from turnledger.journal.history import History, history

T = TypeVar("T")

_AT_ONCE = 32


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
        case = self._case((workflow, case_id))
        _check_numbers(after=after, limit=limit)

        def read(past: History) -> Iterable[Commit]:
            later = (one for one in revisions_of(past, self.account, case) if one.number > after)
            return (commit_of(past, revision) for revision in islice(later, limit))

        return self._stream(read)

    async def state(
        self, workflow: str, case_id: str, *, revision: int | None = None, at: datetime | None = None
    ) -> Commit:
        """The commit that left the case as it was at a revision or a time; with neither, the latest."""
        case = self._case((workflow, case_id))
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
        case = self._case((workflow, case_id))
        return self._stream(lambda past: Explainer(past, self.account).case(case))

    def _case(self, case: tuple[str, str]) -> CaseKey:
        if isinstance(case, str) or len(case) != 2:
            raise InvalidInput('A case is named by its workflow and its id, like ("order", "381").')
        self._limits.check_id("workflow", case[0])
        self._limits.check_id("case id", case[1])
        return CaseKey(*case)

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
