"""A model that says what a test tells it to."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import isawaitable

from pydantic_core import to_json

from turnledger.domain.errors import DefinitionError
from turnledger.language.model import Completion, ModelFailed, Request

Responder = Callable[[Request], object]


@dataclass(frozen=True)
class Delayed:
    seconds: float
    answer: object


class ScriptedModel:
    """Answers each task from a list, in order, or from a function of the request, which may be async.

        ScriptedModel({"read": ["not JSON", {"units": []}], "verify": lambda request: {"ok": True}})

    A dict or a pydantic model is sent as JSON, and a string as it is. An exception is raised, and
    `Delayed` waits first. An `Completion` also sets the token counts. One function may stand for the whole
    script. A task with no answer left fails like a provider that is down.

    A pickled copy keeps its own `requests` and its own place in each list. Where turns run in several
    processes, script with functions, and count calls in the turn's record.
    """

    provider = "scripted"

    def __init__(
        self, script: Mapping[str, Sequence[object] | Responder] | Responder, *, name: str = "model"
    ) -> None:
        for task, answers in () if callable(script) else script.items():
            if not (callable(answers) or isinstance(answers, list | tuple)):
                raise DefinitionError(f"Script the task {task!r} with a list of answers or a function.")
        self.name = name
        self.requests: list[Request] = []
        self._script = script
        self._used: Counter[str] = Counter()

    def check(self) -> None:
        """It needs no key and no client."""

    async def answer(self, request: Request) -> Completion:
        self.requests.append(request)
        step = self._next(request.task)
        if callable(step) and not isinstance(step, type):
            step = step(request)
        if isawaitable(step):
            step = await step
        if isinstance(step, Delayed):
            await asyncio.sleep(step.seconds)
            step = step.answer
        if isinstance(step, BaseException) or (isinstance(step, type) and issubclass(step, BaseException)):
            raise step
        if isinstance(step, Completion):
            return step
        return Completion(step if isinstance(step, str) else to_json(step).decode())

    async def close(self) -> None:
        """It holds no connection."""

    def _next(self, task: str) -> object:
        answers = self._script if callable(self._script) else self._script.get(task, ())
        if callable(answers):
            return answers
        if self._used[task] == len(answers):
            raise ModelFailed(f"The script has no answer left for the task {task!r}.")
        self._used[task] += 1
        return answers[self._used[task] - 1]
