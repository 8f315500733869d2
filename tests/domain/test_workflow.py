"""Slips in declaring a workflow are named at once."""

import pytest
from pydantic import BaseModel

from turnledger import App, DefinitionError, Event, View, Workflow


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
        (lambda workflow: workflow.operation("count"), "options by keyword"),
        (lambda workflow: workflow.query(["how many"]), "options by keyword"),
        (lambda workflow: workflow.query(say=["how many"]), "no option 'say'"),
        (lambda workflow: workflow.projection(_later), "plain function of the state"),
        (lambda workflow: workflow.projection(lambda: None), "plain function of the state"),
        (lambda workflow: workflow.operation(say=["count"]), "no option 'say'"),
        (lambda workflow: (workflow.operation(asks="How many?")(count), App(workflow)), "asks must map"),
    ],
)
def test_a_slip_in_a_decorator_says_what_to_write(slip, cause):
    with pytest.raises(DefinitionError, match=cause):
        slip(Workflow("order", State))


@pytest.mark.parametrize("written", [lambda decorator: decorator, lambda decorator: decorator()])
def test_a_decorator_means_the_same_with_and_without_parentheses(written):
    def total(state: State) -> str:
        return str(state.count)

    def stands(state):
        return View("counting")

    workflow = Workflow("order", State)
    declared = {workflow.operation: count, workflow.query: total, workflow.projection: stands}
    assert [written(decorator)(function) for decorator, function in declared.items()] == [*declared.values()]
    app = App(workflow)
    assert app.operations["order.count"].policy.confirmation == "explicit_click"
    assert list(app.queries) == ["order.total"]
    assert workflow.view(b"{}", app.say("en")).phase == "counting"
