"""Gives an application a model, to read its messages and to word its replies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from turnledger.domain.acts import Understanding
from turnledger.domain.app import App
from turnledger.domain.blocks import notice
from turnledger.domain.calls import BudgetExhausted
from turnledger.domain.compose import narrated
from turnledger.domain.errors import SetupError
from turnledger.domain.scene import Narration, Outcome, Scene
from turnledger.language.briefing import Briefing
from turnledger.language.budget import REPLY, SANDBOX, UNDERSTANDING, Budget, Meter
from turnledger.language.interpreter import Interpretation
from turnledger.language.model import Model
from turnledger.language.narrator import narrate
from turnledger.language.prompting import Prompts
from turnledger.language.providers import Models
from turnledger.language.runner import TaskRunner
from turnledger.language.trace import Trace


def with_model(
    app: App,
    models: Models | Model | str | Sequence[Model | str],
    *,
    prompts: Prompts | str | Path | None = None,
    trace: str | Path | None = None,
    understanding: Budget = UNDERSTANDING,
    reply: Budget = REPLY,
    sandbox: Budget = SANDBOX,
    step_prose: bool = False,
) -> App:
    """The same application, read and narrated by a model. Further models in a list are fallbacks.

    `prompts` is a folder of replacements, and `trace` a JSON Lines file to append to.
    """
    if not isinstance(models, Models):
        listed = [models] if isinstance(models, str) or not isinstance(models, Sequence) else models
        if not listed or not all(isinstance(one, str) or hasattr(one, "answer") for one in listed):
            raise SetupError("with_model takes a name such as provider:name, a model, or a list of them.")
        models = Models(*listed)
    assistant = Assistant(
        models=models,
        prompts=prompts if isinstance(prompts, Prompts) else Prompts.load(prompts),
        trace=None if trace is None else Trace(Path(trace).expanduser().absolute()),
        understanding=understanding,
        reply=reply,
        sandbox=sandbox,
        step_prose=step_prose,
    )
    return app.but(interpreter=assistant, narrator=assistant)


@dataclass(frozen=True, kw_only=True)
class Assistant:
    """An application's interpreter and its narrator. It keeps nothing between turns."""

    models: Models
    prompts: Prompts
    trace: Trace | None
    understanding: Budget
    reply: Budget
    sandbox: Budget
    step_prose: bool

    def check(self) -> None:
        self.models.check()
        if self.trace:
            self.trace.check()

    async def close(self) -> None:
        await self.models.close()

    async def understand(self, scene: Scene, /) -> Understanding:
        self._note(scene, "message", input=scene.turn.input, at=scene.turn.now)
        briefing = await Briefing.of(scene)
        with self._runner(scene, self.understanding) as runner:
            understanding = await Interpretation(briefing, runner, step_prose=self.step_prose).run()
        self._note(scene, "understanding", understanding=understanding)
        return understanding

    async def narrate(self, scene: Scene, outcome: Outcome, /) -> Narration:
        turn, narration = scene.turn, Narration()
        if not turn.input.text.strip():
            self._note(scene, "message", input=turn.input, at=turn.now)
        elif not (outcome.understanding.unreadable or turn.authority.outside or turn.authority.operator):
            try:
                read = outcome.understanding
                with self._runner(scene, self.reply, reads=len(read.acts) + len(read.questions)) as runner:
                    narration = await narrate(scene, outcome, runner)
            except BudgetExhausted as spent:
                narration = Narration(notices=[notice(spent.code, scene.say(spent.code, bound=spent.bound))])
        if self.trace:
            self._note(scene, "reply", results=outcome.plan.results, reply=narrated(outcome.reply, narration))
        return narration

    @contextmanager
    def _runner(self, scene: Scene, budget: Budget, *, reads: int = 0) -> Iterator[TaskRunner]:
        """The sandbox has one budget for the whole turn, and no effort raises it."""
        sandboxed = scene.app.options.mode == "sandboxed_autonomous"
        runner = TaskRunner(
            self.models,
            self.prompts,
            Meter(self.sandbox, scene.calls, reads)
            if sandboxed
            else Meter(budget.at(scene.turn.input.effort)),
            trace=(lambda exchange: self._note(scene, "call", **dict(exchange))) if self.trace else None,
        )
        try:
            yield runner
        except BudgetExhausted as spent:
            self._note(scene, "budget_exhausted", bound=spent.bound)
            raise
        finally:
            scene.calls.extend(runner.calls)

    def _note(self, scene: Scene, kind: str, **parts: object) -> None:
        if self.trace:
            self.trace.write(scene.turn, kind, **parts)
