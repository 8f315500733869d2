from copy import copy
from dataclasses import replace
from datetime import date, timedelta
from itertools import product

import pytest

from tests.domain.travel import PRICES, Did, Trip, Wallet, act, app, codes, done, trips, verifier, wallets
from turnledger import App, Confirmation, Directory, NotAllowed, NotFound, Question, Retraction, Risk
from turnledger.domain.cards import CardBody, CardOption, StoredCard, click_fault
from turnledger.domain.policy import DIRECT, Origin, Policy, origin_of_click
from turnledger.domain.time_passing import same_but_later
from turnledger.domain.turns import Click, Turn, TurnInput
from turnledger.domain.values import Caller


async def status_of(desk, card):
    return next(turn.cards[card.id] for turn in await desk.chat.turns() if card.id in turn.cards)


def changed(operation, **changes):
    """The application as a later release has it."""
    later = copy(trips)
    later.operations = [replace(one, **changes) if one.name == operation else one for one in trips.operations]
    return App(later, wallets, verifier=verifier)


async def test_revising_a_card_three_times_and_then_confirming_gives_one_effect(desk):
    await desk.trip()
    cards = [(await desk.do(act("reissue", name="A", day="2031-01-01"))).card]
    cards += [(await desk.do(act("reissue", None, name=name, amends=True))).card for name in "BCD"]
    replies = [await desk.chat.click(card, "confirm") for card in cards]
    assert [codes(reply) for reply in replies] == [["not_active"]] * 3 + [[]]
    assert (done(replies[-1]), (await desk.case()).revision) == (["reissued D 2031-01-01"], 2)


async def test_a_correction_replaces_the_open_card_and_keeps_its_other_acts(desk):
    await desk.trip()
    old = (await desk.do(act("reissue", name="A"), act("note", text="a"))).card
    [new] = (await desk.do(act("note", None, text="b", amends=True))).cards
    assert await status_of(desk, old) == "invalidated"
    assert done(await desk.chat.click(new, "confirm")) == ["reissued A None", "noted b"]


@pytest.mark.parametrize(
    ("first", "second", "status", "receipts"),
    [("confirm", "decline", "resolved", ["withdrawn"]), ("decline", "confirm", "declined", [])],
)
async def test_of_two_tabs_the_first_answer_stands_and_the_second_is_told(
    desk, first, second, status, receipts
):
    await desk.trip()
    card = (await desk.do(act("withdraw"))).card
    await desk.chat.click(card, first)
    late = await desk.client.chat(desk.account, "ada", desk.chat.id).click(card, second)
    assert late.notices[0].text == f"That card was already answered: {first.title()}."
    assert (done(late), await status_of(desk, card)) == (receipts, status)
    assert (await desk.case()).revision == 1 + len(receipts)


async def test_a_price_that_changes_under_a_card_gives_a_new_card_and_no_sale(desk):
    await desk.trip()
    card = (await desk.do(act("buy"))).card
    assert (card.title, card.details, card.options[0].label) == ("Buy it?", ["Fare: 84"], "Pay")
    PRICES[desk.account] = 132
    reply = await desk.chat.click(card, "confirm")
    assert (done(reply), codes(reply), reply.card.lines) == ([], ["stale"], ("Fare: 132",))
    assert done(await desk.chat.click(reply.card, "confirm")) == ["bought at 132"]


async def test_a_click_whose_facts_cannot_be_checked_runs_nothing_and_keeps_the_card(desk):
    await desk.trip()
    card = (await desk.do(act("buy"))).card
    del PRICES[desk.account]
    reply = await desk.chat.click(card, "confirm")
    assert (done(reply), codes(reply), reply.card) == ([], ["source_unavailable"], card)


async def test_a_review_shows_before_and_after_once_and_hides_private_fields(desk):
    await desk.trip(name="Rome")
    card = (await desk.do(act("reissue", name="Bari", day="2031-03-04"))).card
    assert (card.kind, card.details) == ("review_changes", ["name: Rome → Bari", "day: none → March 4, 2031"])
    assert (await desk.do(act("reissue", name="Rome"))).card.kind == "confirm_command"


@pytest.mark.parametrize("by", ["another conversation", "an outside write", "its further case"])
async def test_a_card_is_stale_once_any_of_its_cases_has_changed(desk, shared_url, by):
    await desk.trip("1")
    await desk.trip("2")
    await desk.client.create_case(wallets, "w", Wallet(), account=desk.account, owner="ada")
    card = (await desk.do(act("pay", wallet_id="w", amount=5))).card
    other = await desk.other_chat()
    if by == "an outside write":
        await desk.write_behind_its_back(shared_url, name="Moved")
    elif by == "another conversation":
        await other.send(acts=[act("note", text="a")])
    else:
        await other.click((await other.send(acts=[act("pay", "2", wallet_id="w", amount=1)])).card, "confirm")
    reply = await desk.chat.click(card, "confirm")
    assert (done(reply), codes(reply)) == ([], ["stale"])
    assert done(await desk.chat.click(reply.card, "confirm")) == ["paid 5", "debited"]


def withdraw_otherwise(trip: Trip) -> Did:
    trip.status = "gone"
    return Did(what="withdrawn")


@pytest.mark.parametrize("release", [{"risk": Risk.REVERSIBLE_LOW_RISK}, {"function": withdraw_otherwise}])
async def test_a_card_is_stale_once_its_operation_has_changed(desk, redeploy, release):
    await desk.trip()
    card = (await desk.do(act("withdraw"))).card
    reply = await (await redeploy(changed("withdraw", **release))).chat.click(card, "confirm")
    assert (done(reply), codes(reply), reply.card.kind) == ([], ["stale"], "confirm_command")


@pytest.mark.parametrize(
    ("asked", "option", "told"),
    [
        (act("withdraw"), "confirm", ["stale", "operation_changed"]),
        (act("note", text="a", only_if="it rains"), "yes", ["operation_changed"]),
        (act("pick_seat", who="Ada"), "1", ["operation_changed"]),
    ],
)
async def test_values_on_a_card_never_run_under_a_later_version(desk, redeploy, asked, option, told):
    await desk.trip()
    card = (await desk.do(asked)).card
    reply = await (await redeploy(changed(asked.operation[5:], version=2))).chat.click(card, option)
    assert (done(reply), codes(reply), reply.card) == ([], told, None)


async def test_waiting_values_and_offers_never_run_under_a_later_version(desk, redeploy):
    await desk.trip()
    reply = await desk.do(
        act("pick_seat", seat="1a"), questions=[Question(topic="query", query="trip.free_days")]
    )
    later = await redeploy(changed("set_day", version=2))
    assert codes(await later.do(reply.offers[0].act())) == ["operation_changed"]
    reply = await (await redeploy(changed("pick_seat", version=2))).do(act("pick_seat", who="Ada"))
    assert (done(reply), codes(reply)) == ([], ["request_dropped"])


async def test_a_click_runs_the_values_that_were_shown_though_a_default_has_changed(desk, redeploy):
    def reissue(trip: Trip, name: str, day: date | None = date(2040, 1, 1)) -> Did:
        trip.name, trip.day, trip.passport = name, day, "X123"
        return Did(what=f"reissued {name} {day}")

    await desk.trip()
    card = (await desk.do(act("reissue", name="A"))).card
    later = await redeploy(changed("reissue", function=reissue))
    assert done(await later.chat.click(card, "confirm")) == ["reissued A None"]


async def test_a_card_is_stale_and_hidden_once_access_is_lost(desk, redeploy):
    class Nobody(Directory):
        async def allows(self, caller, case):
            return False

    await desk.trip()
    card = (await desk.do(act("withdraw"))).card
    locked = await redeploy(directory=Nobody())
    assert (await locked.do(questions=[Question(topic="capabilities")])).card is None
    reply = await locked.chat.click(card, "confirm")
    assert (done(reply), codes(reply), reply.card) == ([], ["stale", "not_found"], None)


async def test_time_passing_or_another_locale_does_not_make_a_card_stale(desk, clock):
    await desk.trip()
    card = (await desk.do(act("stamp"), locale="it", timezone="Europe/Rome")).card
    now = clock.advance(hours=23, minutes=59, seconds=7)
    assert done(await desk.chat.click(card, "confirm")) == ["Sì"]
    assert (await desk.case()).state.stamps[0][14:19] == f"{now:%M:%S}"


async def test_a_deadline_that_passes_under_a_card_refuses_the_click(desk, clock):
    await desk.trip()
    card = (await desk.do(act("stamp", before=clock() + timedelta(hours=1)))).card
    clock.advance(hours=2)
    assert codes(await desk.chat.click(card, "confirm")) == ["stale", "refused"]


@pytest.mark.parametrize(
    ("then", "now", "same"),
    [
        ("2031-01-01T10:00:00Z", "2031-01-01T10:01:30Z", True),
        ("at 2031-01-01 10:00", "at 2031-01-01 10:02", True),
        ("Jan 1, 2031, 9:59:00 AM", "Jan 1, 2031, 10:00:30 AM", True),
        ("9:59:00 AM", "10:59:00 AM", False),
        ("23:59:00", "00:00:30", True),
        (1_900_000_000.5, 1_900_000_090.5, True),
        ("2031-01-01T10:00:00Z", "2031-01-01T11:00:00Z", False),
        ("2031-01-01", "2031-01-02", False),
        ("Ada 10:00:00", "Bob 10:01:30", False),
        (10, 100, False),
        ("84.00", "174.00", False),
    ],
)
def test_only_a_reading_of_the_clock_may_move_with_it(then, now, same):
    assert same_but_later({"a": [then]}, {"a": [now]}, timedelta(seconds=90)) is same


async def test_a_card_expires_after_a_day(desk, clock):
    await desk.trip()
    card = (await desk.do(act("withdraw"))).card
    clock.advance(hours=24)
    for _ in range(2):
        reply = await desk.chat.click(card, "confirm")
        assert (done(reply), codes(reply), reply.card) == ([], ["expired"], None)
    assert await status_of(desk, card) == "expired"


async def test_an_operator_can_withdraw_a_card(desk):
    await desk.trip()
    card = (await desk.do(act("withdraw"))).card
    await desk.client.invalidate_card(card, account=desk.account)
    assert codes(await desk.chat.click(card, "confirm")) == ["not_active"]


async def test_a_click_is_refused_for_the_first_reason_in_checking_order(desk, clock):
    await desk.trip()
    shown = (await desk.do(act("withdraw"))).card
    body = CardBody(card=shown, options=[CardOption(id="confirm", action="confirm_commands")])
    turn = Turn("t", "c", Caller("a", "ada"), TurnInput(), clock())
    card = StoredCard(id=shown.id, conversation="c", status="declined", expires_at=clock(), body=body)
    click, typed = Click(card=shown.id, option="maybe", revision=9, text="x"), True
    faults = [click_fault(None, click, turn, typed=typed)]
    for card_fix, click_fix in [
        ({}, {}),
        ({"status": "failed"}, {}),
        ({"status": "active"}, {}),
        ({"expires_at": shown.expires_at}, {}),
        ({"body": None}, {"revision": 1}),
        ({"body": body}, {}),
        ({}, {}),
        ({}, {"option": "confirm"}),
        ({}, {"text": None}),
    ]:
        card, click = card.but(**card_fix), click.but(**click_fix)
        faults.append(click_fault(card, click, turn, typed=typed))
        typed = typed and faults[-1] != "channel_not_allowed"
    assert faults == [
        *("not_found", "already_resolved", "not_active", "expired", "stale", "payload_corrupt"),
        *("channel_not_allowed", "unknown_option", "freeform_not_allowed", None),
    ]


async def test_a_card_cannot_be_clicked_from_another_conversation(desk):
    await desk.trip()
    card = (await desk.do(act("withdraw"))).card
    for user in ("ada", "bob"):
        reply = await (await desk.other_chat(user)).click(card, "confirm")
        assert (done(reply), codes(reply), reply.card) == ([], ["not_found"], None)


async def test_a_freeform_card_stays_open_until_it_gets_text_that_its_operation_takes(desk):
    await desk.trip(status="writing")
    card = (await desk.do(questions=[Question()])).card
    for text, code in [(" ", "freeform_required"), ("x" * 2001, "freeform_too_long"), ("no idea", "refused")]:
        reply = await desk.chat.click(card, "say", text=text)
        assert (codes(reply), reply.card) == ([code], card)
    assert done(await desk.chat.click(card, "say", text=" late ")) == ["settled late"]


async def test_a_card_answered_at_this_revision_stays_down_until_the_case_changes(desk):
    await desk.trip(status="asking")
    card = (await desk.do(questions=[Question()])).card
    assert (await desk.chat.click(card, "no")).card is None
    assert (await status_of(desk, card), (await desk.do(questions=[Question()])).card) == ("dismissed", None)
    assert (await desk.do(act("note", text="a"))).card.revision == 2


async def test_a_multi_select_card_takes_only_its_own_choices(desk):
    await desk.trip()
    card = (await desk.do(act("order_meals"))).card
    assert [choice.label for choice in card.choices] == ["lunch", "dinner", "late snack"]
    for selected in ([], ["1", "9"]):
        assert codes(await desk.chat.click(card, "submit", selected=selected)) == ["unknown_option"]
    assert done(await desk.chat.click(card, "submit", selected=["3", "1", "3"])) == ["late_snack lunch"]


async def test_dismissing_a_selection_ends_its_act(desk):
    await desk.trip()
    reply = await desk.chat.click((await desk.do(act("pick_seat", who="Ada"))).card, "dismiss")
    assert (codes(reply), reply.ask.argument) == (["declined"], None)


async def test_amending_an_act_picks_none_of_the_values_on_its_card(desk):
    await desk.trip()
    await desk.do(act("set_budget", budget={"amount": 999, "currency": "EUR"}))
    assert done(await desk.do(act("set_budget", amends=True))) == []


async def test_a_refusal_can_offer_fixes_on_a_card(desk):
    await desk.trip()
    card = (await desk.do(act("set_budget", budget={"amount": 999, "currency": "EUR"}))).card
    assert (card.kind, done(await desk.chat.click(card, "1"))) == ("resolve_validation_error", ["budget 500"])


async def test_a_message_cannot_amend_the_values_of_a_card_only_act(desk):
    await desk.trip()
    card = (await desk.do(act("haggle", price=50))).card
    reply = await desk.do(act("accept", price=1, amends=True))
    assert (codes(reply), reply.cards) == (["card_only"], [card])
    assert done(await desk.chat.click(card, "confirm")) == ["accepted 100"]


async def test_an_outdated_proposal_cannot_be_brought_back_by_clicking_it(desk):
    await desk.trip()
    old = (await desk.do(act("haggle", price=50))).card
    new = (await desk.do(act("haggle", price=90))).card
    reply = await desk.chat.click(old, "confirm")
    assert (codes(reply), reply.cards) == (["stale"], [new])


@pytest.mark.parametrize(("name", "kind"), [("reveal", "reauthenticate"), ("sign", "external_signature")])
async def test_a_card_that_needs_proof_runs_only_when_the_verifier_accepts_it(desk, name, kind):
    await desk.trip()
    card = (await desk.do(act(name))).card
    for proof in (None, "bob's code"):
        assert codes(await desk.chat.click(card, "confirm", proof=proof)) == ["proof_required"]
    assert (card.kind, len(done(await desk.chat.click(card, "confirm", proof="ada's code")))) == (kind, 1)


async def test_a_plain_confirmation_does_not_cover_an_act_that_needs_proof(desk):
    await desk.trip()
    reply = await desk.chat.click((await desk.do(act("withdraw"), act("reveal"))).card, "confirm")
    assert (done(reply), reply.card.kind) == (["withdrawn"], "reauthenticate")


async def test_a_professional_review_waits_for_an_operator_who_is_not_the_requester(desk):
    await desk.trip()
    client, account = desk.client, desk.account
    reply = await desk.do(act("waive"))
    [review] = await client.reviews(account=account)
    assert (codes(reply), reply.card, review.user) == (["awaiting_review"], None, "ada")
    assert codes(await desk.chat.click(review.card, "confirm")) == ["not_found"]
    with pytest.raises(NotAllowed):
        await client.review(review.card, account=account, operator="ada", approve=True)
    with pytest.raises(NotFound):
        await client.review(review.card, account="another", operator="bob", approve=True)
    assert done(await client.review(review.card, account=account, operator="bob", approve=True)) == ["waived"]
    assert await client.reviews(account=account) == []


async def test_a_reviewers_click_never_stands_in_for_the_users(desk):
    await desk.trip()
    await desk.do(act("waive"), act("withdraw"))
    [review] = await desk.client.reviews(account=desk.account)
    reply = await desk.client.review(review.card, account=desk.account, operator="bob", approve=True)
    assert done(reply) == ["waived"]
    with pytest.raises(NotFound):
        await desk.client.review(reply.card, account=desk.account, operator="bob", approve=True)
    assert done(await desk.chat.click(reply.card, "confirm")) == ["withdrawn"]


async def test_a_request_for_review_can_be_taken_back_or_declined(desk):
    await desk.trip()
    await desk.do(act("waive"))
    assert codes(await desk.do(retractions=[Retraction()])) == ["retracted"]
    await desk.do(act("waive"))
    [review] = await desk.client.reviews(account=desk.account)
    reply = await desk.client.review(review.card, account=desk.account, operator="bob", approve=False)
    assert (codes(reply), (await desk.case()).revision) == (["review_declined"], 1)


async def test_a_case_that_changes_under_a_review_is_put_to_the_reviewer_again(desk):
    await desk.trip()
    await desk.do(act("waive"))
    await desk.do(act("note", text="a"))
    for told, ran in [(["stale", "awaiting_review"], []), ([], ["waived"])]:
        [review] = await desk.client.reviews(account=desk.account)
        reply = await desk.client.review(review.card, account=desk.account, operator="bob", approve=True)
        assert (codes(reply), done(reply)) == (told, ran)


def test_nothing_above_low_risk_runs_on_an_untrusted_origin():
    for risk, confirmation in product(Risk, Confirmation):
        policy = Policy(risk=risk, confirmation=confirmation)
        for origin in (DIRECT, Origin(kind="external_callback")):
            assert policy.satisfied_by(origin) == (risk.is_low and confirmation == "none")
        assert policy.satisfied_by(origin_of_click(policy.card_kind, by="someone"))


def test_an_unclassified_operation_is_irreversible_and_needs_a_click():
    policy = app.operations["trip.stamp"].policy
    assert (policy.risk, policy.confirmation, policy.claim) == (
        "irreversible",
        "explicit_click",
        "server_receipt_only",
    )
