"""How much model work one stage of a turn may do, and what each effort level buys."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from pydantic import Field, PositiveInt

from turnledger.domain.calls import BudgetExhausted, Effort, ModelCall
from turnledger.domain.values import Value


class Budget(Value):
    calls: PositiveInt
    """Every request counts: votes, repairs, fallbacks and escalations too."""
    depth: PositiveInt
    """The longest chain of tasks in which each needs the result of the one before."""
    parallel: PositiveInt
    """Further calls wait for a free place."""
    prompt_tokens: PositiveInt
    seconds: float = Field(gt=0)
    call_seconds: float = Field(gt=0)
    """A slower call fails, and the next model is asked."""
    reads: PositiveInt | None = None
    """Lookups: one for each request or question read, and one for the facts of each answer to word."""

    def at(self, effort: Effort) -> "Budget":
        level = EFFORTS[effort]
        return self.but(
            calls=self.calls * level.work_factor,
            prompt_tokens=self.prompt_tokens * level.work_factor,
            seconds=self.seconds * level.time_factor,
            call_seconds=self.call_seconds * level.time_factor,
        )


UNDERSTANDING = Budget(calls=32, depth=8, parallel=6, prompt_tokens=100_000, seconds=30, call_seconds=20)
# A call gets less than the whole stage, so that a fallback can still answer after a hang.
REPLY = Budget(calls=12, depth=4, parallel=4, prompt_tokens=40_000, seconds=20, call_seconds=14)
SANDBOX = Budget(calls=8, depth=8, parallel=4, prompt_tokens=200_000, seconds=60, call_seconds=20, reads=16)


class EffortLevel(Value):
    """Only `language` reads this: effort never alters policy."""

    votes: int = 1
    """On the reading and on its verification."""
    cross_check: bool = False
    """Once for each reading, of which there are at most two."""
    verify: bool = True
    review_reply: bool = True
    history_messages: int
    work_factor: int = 1
    time_factor: int = 1


EFFORTS: Mapping[Effort, EffortLevel] = MappingProxyType(
    {
        "low": EffortLevel(verify=False, review_reply=False, history_messages=2),
        "medium": EffortLevel(history_messages=4),
        "high": EffortLevel(votes=3, cross_check=True, history_messages=6, work_factor=3, time_factor=2),
    }
)


class Meter:
    """What a stage has spent. Its clock starts when it is made."""

    def __init__(self, budget: Budget, spent: Sequence[ModelCall] = (), reads: int = 0) -> None:
        """`spent` and `reads` are those of an earlier stage that shares this budget."""
        self.budget = budget
        self.reads = reads
        self.calls = len(spent)
        self.prompt_tokens = sum(call.input_tokens or 0 for call in spent)
        self.places = asyncio.Semaphore(budget.parallel)
        self._deadline = time.monotonic() + budget.seconds - sum(call.latency_ms for call in spent) / 1000

    def admit(self, depth: int, estimate: int) -> float:
        """Charges a call before it is sent, so that calls side by side cannot overspend together.

        Returns the seconds left to the stage.
        """
        seconds_left = self._deadline - time.monotonic()
        if seconds_left <= 0:
            raise BudgetExhausted("wall_clock")
        if depth > self.budget.depth:
            raise BudgetExhausted("depth")
        if self.calls >= self.budget.calls:
            raise BudgetExhausted("calls")
        if self.prompt_tokens + estimate > self.budget.prompt_tokens:
            raise BudgetExhausted("prompt_tokens")
        self.calls += 1
        self.prompt_tokens += estimate
        return seconds_left

    def read(self, count: int) -> None:
        """Charges lookups before any of them is made."""
        self.reads += count
        if count and self.budget.reads is not None and self.reads > self.budget.reads:
            raise BudgetExhausted("reads")

    def settle(self, estimate: int, reported: int | None) -> None:
        if reported is not None:
            self.prompt_tokens += reported - estimate


def estimate_tokens(*texts: str) -> int:
    """Four bytes a token. The provider's own count replaces it after the call."""
    return sum(len(text.encode()) for text in texts) // 4 + 1
