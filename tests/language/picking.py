"""A small task for the tests of the runner, the budgets and the providers."""

from typing import Literal

from pydantic import BaseModel

from turnledger.language.budget import UNDERSTANDING, Meter
from turnledger.language.prompting import Prompts
from turnledger.language.runner import TaskRunner
from turnledger.language.tasks import Task


class Pick(BaseModel):
    colour: Literal["red", "green", "blue"]
    count: int


RED, GREEN, BLUE = (Pick(colour=colour, count=1) for colour in ("red", "green", "blue"))
PROMPTS = Prompts({**Prompts.load().texts, "pick": "Pick a colour."})


def pick(text="one red, please", **options):
    return Task("pick", {"text": text}, Pick, **options)


def runner_for(models, trace=None, **bounds):
    return TaskRunner(models, PROMPTS, Meter(UNDERSTANDING.but(**bounds)), trace=trace)


def verdicts(runner):
    return [call.verdict for call in runner.calls]
