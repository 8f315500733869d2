import pickle

import pytest

from turnledger.domain.errors import DefinitionError
from turnledger.language.model import ModelFailed, Request
from turnledger.testing.scripted_model import Delayed, ScriptedModel


async def ask(model, task):
    return (await model.answer(Request(task, "", '{"n":2}', "{}"))).text


def doubled(request):
    return {"n": request.input["n"] * 2}


async def test_each_task_has_its_own_answers_and_every_request_is_kept():
    model = ScriptedModel({"a": [{"n": 1}, Delayed(0.001, "garbage")], "b": doubled})
    assert [await ask(model, task) for task in "abab"] == ['{"n":1}', '{"n":4}', "garbage", '{"n":4}']
    assert [request.task for request in model.requests] == list("abab")


async def test_an_exception_is_raised_and_a_spent_script_names_the_task():
    model = ScriptedModel({"a": [OSError("down"), Delayed(0, OSError)]})
    for _ in range(2):
        with pytest.raises(OSError):
            await ask(model, "a")
    for task in "ab":
        with pytest.raises(ModelFailed, match=f"no answer left for the task '{task}'"):
            await ask(model, task)


async def test_a_pickled_copy_goes_on_from_the_same_place():
    model = ScriptedModel({"a": ["one", "two", ModelFailed("no", "refused")]})
    await ask(model, "a")
    copy = pickle.loads(pickle.dumps(model))
    assert await ask(copy, "a") == await ask(model, "a") == "two"
    with pytest.raises(ModelFailed) as raised:
        await ask(copy, "a")
    assert raised.value.reason == "refused"


@pytest.mark.parametrize("answer", ["text", {"n": 1}])
def test_a_bare_answer_in_place_of_a_list_is_refused(answer):
    with pytest.raises(DefinitionError, match="list of answers"):
        ScriptedModel({"a": answer})
