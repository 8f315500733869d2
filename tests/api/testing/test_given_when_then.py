import pytest

from tests.api.testing.stockroom import Basket, Reserved, Shelf, Taken, app, reserve
from turnledger import InvalidInput, Propose, Send
from turnledger.domain.errors import Defect
from turnledger.testing import Clock, given

HANDED = {"price": 5, "shelf": Shelf(left=3)}


def test_an_operation_runs_on_the_facts_and_further_cases_handed_in():
    basket = Basket()
    result = given(app.but(clock=Clock()), basket).when(reserve, count=2, **HANDED)
    result.then(Reserved(cost=10), Taken(count=2))
    assert (result.state.total, result.further) == (10, {"shelf": Shelf(left=1)})
    assert result.sends == [Send("warehouse", {"count": 2, "day": "2030-01-01"})]
    assert result.proposals == [Propose("reserve", {"count": 1})]
    assert (basket, HANDED["shelf"]) == (Basket(), Shelf(left=3))


def test_a_second_when_carries_on_and_mints_other_ids():
    first = given(app, {"total": 1}).when("basket.reserve", count=1, **HANDED)
    second = first.when(reserve, count=1, **HANDED)
    assert (second.state.total, second.state.line != first.state.line) == (11, True)


def test_every_wrong_expectation_fails():
    accepted, refused = (given(app, Basket()).when(reserve, count=count, **HANDED) for count in (1, 4))
    refused.then_refused("not enough")
    for wrong in [
        accepted.then,
        accepted.then_refused,
        lambda: accepted.then(Taken(count=1), Reserved(cost=5)),
        refused.then,
        lambda: refused.then_refused("closed"),
        lambda: refused.state,
        lambda: refused.sends,
        lambda: refused.when(reserve, count=1, **HANDED),
    ]:
        with pytest.raises(AssertionError):
            wrong()


@pytest.mark.parametrize(
    ("operation", "values", "fault"),
    [
        (reserve, {"cuont": 1, **HANDED}, "no parameter 'cuont'"),
        (reserve, HANDED, "needs a value for 'count'"),
        (reserve, {"count": 1, "price": 5}, "needs a value for 'shelf'"),
        ("reserve", {}, "not one operation"),
    ],
)
def test_a_slip_in_the_test_is_an_error_and_never_a_refusal(operation, values, fault):
    with pytest.raises(InvalidInput, match=fault):
        given(app, Basket()).when(operation, **values)


def test_the_rules_of_a_commit_apply():
    with pytest.raises(Defect, match="with no event"):
        given(app, Basket()).when("basket.edit_silently")
