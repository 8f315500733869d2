"""Runs the tasks of one stage of a turn, within that stage's budget.

    runner = TaskRunner(Models("provider:name"), Prompts.load(), Meter(UNDERSTANDING))
    read = await runner.run(Task("read", {"message": text}, Reading, check))
    if read.answer is not None:
        results = await side_by_side(runner.run(task, after=[read]) for task in extractions)
    record = runner.calls

A model's failure is a Result with no answer. BudgetExhausted is raised, and `calls` is complete then too.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic

from pydantic_core import to_json

from turnledger.domain.calls import BudgetExhausted, ModelCall, Verdict
from turnledger.domain.values import Value, digest
from turnledger.language.budget import Meter, estimate_tokens
from turnledger.language.model import Completion, Model, ModelFailed, Repair, Request, Usage
from turnledger.language.prompting import Prompts
from turnledger.language.providers import Models
from turnledger.language.tasks import A, Result, Task, WrongAnswer, schema_json, side_by_side

log = logging.getLogger(__name__)

# A runaway answer must not spend the token budget a second time in its repair.
_QUOTED_CHARACTERS = 8000


class Exchange(Value):
    """One call with its text, for a trace. `stored()` is one line of JSON."""

    call: ModelCall
    """As it stood before any votes were counted."""
    input: Any
    answer: str | None
    error: str


@dataclass(frozen=True)
class _Try(Generic[A]):
    result: Result[A]
    text: str | None
    """None if the model gave no whole reply."""
    position: int
    """Of its record in `calls`."""


class TaskRunner:
    def __init__(
        self,
        models: Models,
        prompts: Prompts,
        meter: Meter,
        *,
        trace: Callable[[Exchange], object] | None = None,
    ) -> None:
        self.meter = meter
        self.calls: list[ModelCall] = []
        self._models = models
        self._prompts = prompts
        self._trace = trace
        self._down: set[int] = set()

    async def run(self, task: Task[A], *, after: Iterable[Result[Any]] = ()) -> Result[A]:
        """`after` lists the results that this task was built from, for the bound on depth."""
        depth = 1 + max((result.depth for result in after), default=0)
        instructions = self._prompts.instructions(task.name)
        input_json = to_json(task.input, inf_nan_mode="strings").decode()
        request = Request(task.name, instructions, input_json, schema_json(task.schema))
        if task.votes == 1:
            result = (await self._vote(task, request, depth)).result
        else:
            votes = (self._vote(task, replace(request, vote=n + 1), depth) for n in range(task.votes))
            result = self._count(task, await side_by_side(votes))
        if result.answer is None and self._models.stronger is not None:
            result = (await self._vote(task, request, depth, [self._models.stronger])).result
        return replace(result, depth=depth)

    async def _vote(
        self, task: Task[A], request: Request, depth: int, stronger: Sequence[Model] = ()
    ) -> _Try[A]:
        """One answer and at most one repair, from the first model that replies."""
        # A model that was down goes last, or every task would wait out the same hang.
        waiting = list(stronger) or sorted(self._models.ordered, key=lambda model: id(model) in self._down)
        while True:
            tried = await self._call(waiting[0], task, request, depth, escalated=bool(stronger))
            if tried.text is None and len(waiting) > 1:
                del waiting[0]
            elif tried.text is not None and tried.result.answer is None and request.repair is None:
                repair = Repair(tried.text[:_QUOTED_CHARACTERS], tried.result.error[:_QUOTED_CHARACTERS])
                request = replace(request, repair=repair)
            else:
                return tried

    def _count(self, task: Task[A], votes: list[_Try[A]]) -> Result[A]:
        """A majority is of the votes asked for, so one survivor of three decides nothing."""
        valid = [
            (vote, task.vote_on(answer) if task.vote_on else answer)
            for vote in votes
            if (answer := vote.result.answer) is not None
        ]
        if not valid:
            return votes[0].result
        sides = [[vote for vote, other in valid if other == choice] for _, choice in valid]
        largest = max(sides, key=len)
        won = 2 * len(largest) > task.votes
        for vote, _ in valid:
            if not won or vote not in largest:
                self.calls[vote.position] = self.calls[vote.position].but(
                    verdict="outvoted" if won else "split"
                )
        return largest[0].result if won else Result(None, "split", "No answer had a majority of the votes.")

    async def _call(
        self, model: Model, task: Task[A], request: Request, depth: int, *, escalated: bool
    ) -> _Try[A]:
        message = request.message
        estimate = estimate_tokens(request.instructions, message, request.schema_json)
        result: Result[A] = Result(None)
        verdict: Verdict = "cancelled"
        text, usage = None, Usage()
        async with self.meter.places:
            seconds_left = self.meter.admit(depth, estimate)
            started = time.perf_counter()
            try:
                answer = await self._ask(model, request, seconds_left)
                text, usage = answer.text.encode(errors="replace").decode(), answer.usage
                verdict = "invalid"
                result = Result(task.accept(answer.text))
                verdict = "accepted"
            except WrongAnswer as wrong:
                result = Result(None, "invalid", str(wrong))
            except ModelFailed as failed:
                log.warning("The task %s failed: %s", task.name, failed)
                result, verdict, usage = Result(None, failed.reason, str(failed)), failed.reason, failed.usage
                if failed.reason in ("unavailable", "timeout"):
                    self._down.add(id(model))
            finally:
                self.meter.settle(estimate, usage.input_tokens)
                call = ModelCall(
                    task=task.name,
                    prompt=f"{task.name}@{digest(request.instructions.encode())}",
                    input_digest=digest(message.encode()),
                    provider=model.provider,
                    model=model.name,
                    verdict=verdict,
                    attempt=2 if request.repair else 1,
                    vote=request.vote,
                    fallback=not escalated and model is not self._models.ordered[0],
                    escalated=escalated,
                    input_tokens=usage.input_tokens,
                    output_tokens=usage.output_tokens,
                    latency_ms=round((time.perf_counter() - started) * 1000),
                )
                self._record(call, request, text, result.error)
        return _Try(result, text, len(self.calls) - 1)

    async def _ask(self, model: Model, request: Request, seconds_left: float) -> Completion:
        call_seconds = self.meter.budget.call_seconds
        deadline = asyncio.timeout(min(call_seconds, seconds_left))
        try:
            async with deadline:
                return await model.answer(request)
        except ModelFailed:
            raise
        except Exception as error:
            name = f"{model.provider}:{model.name}"
            if not deadline.expired():
                # Only its type: the text of a foreign error may hold a key.
                raise ModelFailed(f"{name} raised {type(error).__name__}.") from None
            if seconds_left <= call_seconds:
                raise BudgetExhausted("wall_clock") from None
            raise ModelFailed(f"{name} gave no answer in {call_seconds:g} s.", "timeout") from None

    def _record(self, call: ModelCall, request: Request, text: str | None, error: str) -> None:
        self.calls.append(call)
        if self._trace:
            try:
                self._trace(Exchange(call=call, input=request.input, answer=text, error=error))
            except Exception:
                log.exception("The trace lost a call. The turn goes on.")
