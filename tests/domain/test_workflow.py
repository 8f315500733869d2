"""Slips in declaring a workflow are named at once."""

import pytest
from pydantic import BaseModel

from turnledger import App, DefinitionError, Event, Workflow


class State(BaseModel):
    count: int = 0


class Counted(Event, name="counted"):
    pass


def count(state: State, by: int) -> Counted:
    return Counted()


async def _later(state):
    return "never awaited"


@pytest.mark.parametrize("option", [{"label": _later}, {"owner": _later}, {"owner": "user_id"}])
def test_a_label_or_an_owner_must_be_a_plain_function(option):
    with pytest.raises(DefinitionError, match="must be a plain function"):
        Workflow("order", State, **option)


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda workflow: workflow.operation(count), "with parentheses"),
        (lambda workflow: workflow.query(count), "with parentheses"),
        (lambda workflow: workflow.operation(say=["count"]), "no option 'say'"),
        (lambda workflow: (workflow.operation(asks="How many?")(count), App(workflow)), "asks must map"),
    ],
)
def test_a_slip_in_a_decorator_says_what_to_write(slip, cause):
    with pytest.raises(DefinitionError, match=cause):
        slip(Workflow("order", State))
