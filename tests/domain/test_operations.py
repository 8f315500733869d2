from datetime import date
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, SecretStr

from tests.domain.travel import LOW, PRICES, Did, Leg, Trip, Wallet, act, codes, done, seats, wallets
from turnledger import (
    Act,
    App,
    Choice,
    Confirmation,
    DefinitionError,
    Event,
    Facts,
    Further,
    InvalidInput,
    LimitExceeded,
    Limits,
    Money,
    Question,
    Stored,
    Workflow,
)
from turnledger.domain.turns import TurnInput, admit_input


async def test_arguments_reach_the_operation_in_their_declared_types(desk):
    await desk.trip()
    reply = await desk.do(
        act("add_legs", legs=[{"to": "Rome", "nights": "2"}, Leg(to="Bari")]),
        act("set_day", day="2031-03-04"),
        act("set_budget", budget={"amount": "0.10", "currency": "EUR"}),
    )
    case = await desk.case()
    assert done(reply) == ["Rome 2", "Bari 1", "day 2031-03-04", "budget 0.10"]
    assert (case.state.day, case.state.budget) == (date(2031, 3, 4), Money(amount="0.10", currency="EUR"))
    assert case.revision == 2


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        (act("add_legs", legs=[{"to": "Rome", "nights": 0}]), "legs.0.nights"),
        (act("add_legs", legs=[{}]), "legs.0.to"),
        (act("set_day", day="2031-02-30"), "day"),
        (act("note", text="x", colour="red"), "colour"),
        (act("pick_seat", who="Ada", seat="9z"), "Window, Aisle"),
        (act("pick_seat", who="Ada", seat="front A-"), "Window, Aisle"),
        (act("open_trip", "7", name="x"), "creates"),
    ],
)
async def test_a_wrong_argument_is_named_and_writes_nothing(desk, wrong, named):
    await desk.trip()
    reply = await desk.do(wrong)
    assert codes(reply) == ["invalid_argument"]
    assert named in reply.notices[0].text
    assert (await desk.case()).revision == 1


async def test_a_choice_is_given_by_its_value_or_its_label(desk):
    await desk.trip()
    reply = await desk.do(
        *(act("pick_seat", who="Ada", seat=seat) for seat in ("1b", " WINDOW ", "front a+"))
    )
    assert done(reply) == ["Ada in 1b", "Ada in 1a", "Ada in 2a"]


async def test_an_unsaid_argument_comes_from_its_stored_field_or_is_asked_for(desk):
    await desk.trip("1", day=date(2031, 1, 2))
    await desk.trip("2")
    reply = await desk.do(act("set_day", "1"), act("set_day", "2"))
    assert (done(reply), reply.ask.text) == (["day 2031-01-02"], "Which day?")


async def test_an_argument_model_declares_an_operation_at_run_time(desk, redeploy):
    class Topping(BaseModel):
        amount: Decimal = Field(gt=0)

    def top_up(wallet, topping):
        wallet.balance += topping.amount
        return Did(what=f"{wallet.balance}")

    purses = Workflow("wallet", Wallet)
    purses.operation(risk=LOW, arguments=Topping, emits=[Did])(top_up)
    other = await redeploy(App(purses))
    await other.client.create_case(purses, "w", Wallet(), account=desk.account, owner="ada")
    assert codes(await other.do(Act("wallet.top_up", "w", {"amount": -1}))) == ["invalid_argument"]
    assert done(await other.do(Act("wallet.top_up", "w", {"amount": "0.5"}))) == ["100.5"]


async def test_a_created_case_belongs_to_its_user(desk):
    [receipt] = (await desk.do(act("open_trip", None, name="Oslo"))).receipts
    case = await desk.case(receipt.case.id)
    assert (case.owner, case.revision, case.state.name) == ("ada", 1, "Oslo")


async def test_a_further_case_commits_with_the_first_and_must_be_the_users(desk):
    await desk.trip()
    for id, owner in [("mine", "ada"), ("theirs", "bob")]:
        await desk.client.create_case(wallets, id, Wallet(), account=desk.account, owner=owner)
    foreign, invented = [await desk.do(act("pay", wallet_id=id, amount=5)) for id in ("theirs", "none")]
    assert codes(foreign) == ["not_found"]
    assert foreign.blocks == invented.blocks
    card = (await desk.do(act("pay", wallet_id="mine", amount=5))).card
    assert done(await desk.chat.click(card, "confirm")) == ["paid 5", "debited"]
    assert [(await desk.case(id, wallets)).state.balance for id in ("mine", "theirs")] == [95, 100]


async def test_a_facts_loader_that_fails_refuses_only_its_own_act(desk):
    await desk.trip()
    del PRICES[desk.account]
    reply = await desk.do(act("buy"), act("note", text="a"))
    assert (codes(reply), done(reply), reply.card) == (
        ["source_unavailable", "partial_result"],
        ["noted a"],
        None,
    )


@pytest.mark.parametrize("how", ["raise", "silent", "junk", "invalid", "grow"])
async def test_an_operation_that_misbehaves_writes_nothing_and_the_next_act_works(desk, how):
    await desk.trip()
    reply = await desk.do(act("misbehave", how=how), act("note", text="a"))
    assert codes(reply) == ["state_too_large" if how == "grow" else "command_failed", "partial_result"]
    assert "secret" not in reply.as_text()
    assert (await desk.case()).state.notes == ["a"]


async def test_a_refused_value_is_asked_for_again(desk):
    await desk.trip()
    reply = await desk.do(act("set_day", day="2200-01-01"))
    assert (reply.notices[0].text, reply.ask.argument) == ("That is too far off.", "day")
    assert done(await desk.do(act("set_day", None, day="2031-01-01"))) == ["day 2031-01-01"]


async def test_a_when_that_raises_fails_its_act_alone(desk):
    await desk.trip(status="bad_when")
    for target in ("1", None):
        reply = await desk.do(act("withdraw", target), act("note", text="a"))
        assert (codes(reply), done(reply)) == (["command_failed", "partial_result"], ["noted a"])


async def test_a_label_that_raises_gives_way_to_the_id(desk, shared_url):
    await desk.trip(name="Rome")
    await desk.write_behind_its_back(shared_url, status="bad_label")
    assert (await desk.do(act("withdraw"))).card.title == "Withdraw the trip: trip 1"
    assert codes(await desk.do(act("rename", name="Rome"))) == ["no_change"]


@pytest.mark.parametrize("status", ["bad_view", "no_card"])
async def test_a_broken_projection_keeps_the_receipt_and_says_that_the_next_step_is_missing(desk, status):
    await desk.trip(status=status)
    reply = await desk.do(act("note", text="a"))
    assert (done(reply), codes(reply)) == (["noted a"], ["next_step_unavailable"])


class Nameless(Event):
    pass


class Twin(Event, name="did"):
    pass


class Seating(BaseModel):
    seat: Annotated[str, Choice(seats)]


async def loads_the_unknown(trip, colour): ...
async def waits(trip) -> Did: ...
def plain(trip: Trip, text: str) -> Did: ...
def no_state(text: str) -> Did: ...
def untyped(trip, text) -> Did: ...
def starred(trip, *texts: str) -> Did: ...
def no_events(trip): ...
def nameless(trip) -> Nameless: ...
def twins(trip) -> Did | Twin: ...
def opaque(trip, lock: type(iter([]))) -> Did: ...
def secret(trip, word: SecretStr) -> Did: ...
def unknown_field(trip, day: Annotated[date, Stored("when")]) -> Did: ...
def nested_choice(trip, seating: list[Seating]) -> Did: ...
def sync_loader(trip, price: Annotated[int, Facts(len)]) -> Did: ...
def greedy_loader(trip, price: Annotated[int, Facts(loads_the_unknown)]) -> Did: ...
def absent_workflow(trip, id: str, wallet: Annotated[Wallet, Further(wallets, "id")]) -> Did: ...
def unknown_key(trip, wallet: Annotated[Wallet, Further(wallets, "id")]) -> Did: ...


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (waits, {}, "plain function"),
        (no_state, {}, "first parameter"),
        (untyped, {}, "type annotation"),
        (starred, {}, "ordinary named"),
        (no_events, {}, "Event classes"),
        (nameless, {}, "some_name"),
        (twins, {}, "two event classes"),
        (opaque, {}, "JSON"),
        (secret, {}, "secret"),
        (unknown_field, {}, "unknown field"),
        (nested_choice, {}, "argument of its own"),
        (sync_loader, {}, "async"),
        (greedy_loader, {}, "colour"),
        (absent_workflow, {}, "not in this App"),
        (unknown_key, {}, "unknown argument"),
        (plain, {"says": "note {text}"}, "list of phrases"),
        (plain, {"says": ["note {txt}"]}, "txt"),
        (plain, {"says": ["note {text"]}, "malformed"),
        (plain, {"says": ["{text}"]}, "words of its own"),
        (plain, {"risk": "low"}, "risk must be"),
        (plain, {"asks": {"txt": "?"}}, "txt"),
        (plain, {"when": waits}, "when="),
        (plain, {"emits": ["did"]}, "emits="),
        (plain, {"confirmation": Confirmation.REAUTHENTICATION}, "verifier"),
        (no_state, {"creates": True, "when": bool}, "no state"),
        (no_state, {"creates": True, "says": ["open {case}"]}, "case"),
    ],
)
def test_a_mistake_in_a_definition_names_its_operation(function, options, cause):
    workflow = Workflow("trip", Trip)
    workflow.operation(**options)(function)
    with pytest.raises(DefinitionError, match=f"trip.{function.__name__}: .*{cause}"):
        App(workflow)


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"text": "x" * 32_001}, LimitExceeded),
        ({"acts": [act("note")] * 33}, LimitExceeded),
        ({"questions": [Question()] * 17}, LimitExceeded),
        ({"attachments": [{"name": "a", "uri": "b"}] * 17}, LimitExceeded),
        ({"acts": [act("note", text="x" * 1_000_000)]}, LimitExceeded),
        ({"acts": [act("note", "x" * 201)]}, LimitExceeded),
        ({"acts": [act("note", text=nested(220))]}, LimitExceeded),
        ({"acts": [act("note", text=float("nan"))]}, InvalidInput),
        ({"acts": [act("note", text=object())]}, InvalidInput),
        ({"acts": [act("note", "a\0")]}, InvalidInput),
        ({"acts": [{"operation": "trip.note", "case": "\ud800"}]}, InvalidInput),
        ({"acts": [act("note", after=0)]}, InvalidInput),
        ({"acts": [Act("trip.note", token="c1")]}, InvalidInput),
        ({"text": " \n"}, InvalidInput),
        ({"text": "a", "locale": "xx-nowhere"}, InvalidInput),
        ({"text": "a", "timezone": "../Rome"}, InvalidInput),
    ],
)
def test_the_door_refuses_what_is_over_a_limit_or_malformed(fields, error):
    with pytest.raises(error):
        admit_input(fields, Limits())


def test_nul_and_lone_surrogates_in_free_text_become_replacement_characters():
    bad = "a\0b\ud800"
    fields = {
        "text": bad,
        "acts": [act("note", text=[bad])],
        "click": {"card": "c", "option": "o", "text": bad},
    }
    given = TurnInput.model_validate_json(admit_input(fields, Limits()))
    assert [given.text, *given.acts[0].arguments["text"], given.click.text] == ["a\ufffdb\ufffd"] * 3
