import pytest

from tests.domain.travel import act, app, codes, done
from turnledger import (
    Act,
    App,
    CardAnswer,
    Constraint,
    DefinitionError,
    Question,
    Retraction,
    Understanding,
    Unread,
)
from turnledger.domain.turns import Click


def click(card, option="confirm"):
    return Click(card=card.id, option=option, revision=card.revision)


async def test_a_retracted_act_leaves_no_trace(desk):
    await desk.trip()
    reply = await desk.do(act("rename", name="A"), act("note", text="b"), retractions=[Retraction(act=0)])
    assert (done(reply), codes(reply)) == (["noted b"], ["retracted"])


async def test_a_correction_replaces_its_act_and_inherits_what_it_leaves_unsaid(desk):
    await desk.trip("1")
    await desk.trip("2")
    reply = await desk.do(
        act("pick_seat", "2", who="Ada", seat="1a"), act("pick_seat", None, seat="1b", corrects=0)
    )
    assert (done(reply), reply.receipts[0].case.id) == (["Ada in 1b"], "2")


async def test_only_the_last_correction_of_an_act_runs(desk):
    await desk.trip()
    reply = await desk.do(act("note", text="a"), *(act("note", text=text, corrects=0) for text in "bc"))
    assert done(reply) == ["noted c"]


async def test_an_unlinked_repeat_is_a_second_act(desk):
    await desk.trip()
    assert done(await desk.do(act("note", text="a"), act("note", text="a"))) == ["noted a"] * 2


async def test_a_question_yields_only_an_answer(desk):
    await desk.trip(name="Rome")
    reply = await desk.do(questions=[Question(subject="name", basis="proposed_state")])
    assert [block.type for block in reply.blocks] == ["answer", "ask"]
    assert (await desk.case()).revision == 1


@pytest.mark.parametrize(
    ("unclear", "ran"),
    [
        ({"unread": [Unread(text="blah", case=("trip", "1"))]}, ["noted b"]),
        ({"unread": [Unread(text="blah")]}, []),
        ({"unreadable": True}, []),
        ({"retractions": [Retraction(act=7)]}, []),
        ({"constraints": [Constraint(kind="keep_unchanged", acts=[-1])]}, []),
    ],
)
async def test_words_that_were_not_read_hold_the_acts_that_they_could_bear_on(desk, unclear, ran):
    await desk.trip("1")
    await desk.trip("2")
    acts = [act("note", "1", text="a"), act("note", "2", text="b")]
    assert done(await desk.hears(Understanding(acts=acts, **unclear))) == ran


@pytest.mark.parametrize("reading", [None, Understanding(acts=[act("note", text="\ud800")])])
async def test_a_reading_that_cannot_be_used_is_unreadable(desk, reading):
    await desk.trip()
    assert codes(await desk.hears(reading)) == ["unreadable"]


async def test_an_act_that_lacks_a_value_survives_a_digression_and_wrong_answers(desk):
    await desk.trip("1")
    await desk.trip("2")
    assert (await desk.do(act("pick_seat", "2", seat="1a"))).ask.argument == "who"
    assert (await desk.do(act("note", "1", text="a"), questions=[Question()])).ask.argument == "who"
    assert codes(await desk.do(act("pick_seat", None, who=["x"]))) == ["invalid_argument"]
    held = Understanding(acts=[act("pick_seat", None, who="Bob")], unread=[Unread(text="blah")])
    assert "held" in codes(await desk.hears(held))
    reply = await desk.do(act("pick_seat", None, who="Ada"))
    assert (done(reply), reply.receipts[0].case.id, reply.ask.argument) == (["Ada in 1a"], "2", None)


async def test_a_wrong_choice_does_not_cost_the_values_already_given(desk):
    await desk.trip()
    await desk.do(act("pick_seat", who="Ada"))
    assert codes(await desk.do(act("pick_seat", seat="roof"))) == ["invalid_argument"]
    assert done(await desk.do(act("pick_seat", seat="aisle"))) == ["Ada in 1b"]


async def test_the_case_on_screen_outranks_an_act_that_waits_on_another(desk):
    await desk.trip("1")
    await desk.trip("2")
    await desk.do(act("note", "1"))
    reply = await desk.do(act("note", None, text="a"), origin=("trip", "2"))
    assert (reply.receipts[0].case.id, reply.ask.case.id) == ("2", "1")


async def test_a_waiting_act_is_never_dropped_in_silence(desk):
    for id in "123456789":
        await desk.trip(id)
    await desk.do(act("pick_seat", seat="1a"))
    assert codes(await desk.do(act("pick_seat", seat="1b", who="Bob"))) == ["request_dropped"]
    assert codes(await desk.do(*(act("note", id) for id in "123456789"))) == ["request_dropped"]


async def test_what_waits_from_an_earlier_turn_can_be_taken_back(desk):
    await desk.trip()
    card = (await desk.do(act("withdraw"))).card
    assert codes(await desk.do(retractions=[Retraction()])) == ["retracted"]
    assert codes(await desk.chat.click(card, "confirm")) == ["not_active"]
    await desk.do(act("note"))
    reply = await desk.do(retractions=[Retraction(operation="trip.note")])
    assert (codes(reply), reply.ask.argument) == (["retracted"], None)
    assert codes(await desk.do(retractions=[Retraction()])) == ["nothing_to_retract"]


async def test_a_click_lends_its_authority_to_its_own_act_alone(desk):
    await desk.trip()
    card = (await desk.do(act("buy"))).card
    reply = await desk.do(act("withdraw"), click=click(card))
    assert done(reply) == ["bought at 84"]
    assert done(await desk.chat.click(reply.card, "confirm")) == ["withdrawn"]


async def test_a_click_outranks_a_typed_answer(desk):
    await desk.trip(status="asking")
    card = (await desk.do(questions=[Question()])).card
    typed = Understanding(card_answer=CardAnswer(card=card.id, option="yes"))
    reply = await desk.hears(typed, click=click(card, "no"))
    assert (done(reply), codes(reply)) == ([], ["instruction_declined"])


async def test_yes_plus_a_question_commits_and_answers(desk):
    await desk.trip(status="asking")
    card = (await desk.do(questions=[Question()])).card
    answer = CardAnswer(card=card.id, option="yes")
    reply = await desk.hears(Understanding(card_answer=answer, questions=[Question(subject="status")]))
    assert (done(reply), reply.answers[0].facts) == (["settled fine"], {"status": "draft"})


@pytest.mark.parametrize(("status", "option"), [("risky", "yes"), ("draft", "confirm"), ("writing", "no")])
async def test_a_typed_yes_counts_for_no_other_card(desk, status, option):
    await desk.trip(status=status)
    card = (await desk.do(act("withdraw") if status == "draft" else act("note", text="a"))).card
    reply = await desk.hears(Understanding(card_answer=CardAnswer(card=card.id, option=option)))
    assert (done(reply), codes(reply), reply.card) == ([], ["channel_not_allowed"], card)


async def test_a_dependent_act_runs_on_the_case_that_its_prerequisite_creates(desk):
    await desk.trip()
    reply = await desk.do(act("open_trip", None, name="Oslo"), act("note", None, text="a", after=0))
    assert (await desk.case(reply.receipts[0].case.id)).state.notes == ["a"]


async def test_a_chain_of_dependents_waits_for_a_case_that_is_created_later(desk):
    chain = [act("note", None, text="a", after=0), act("note", None, text="b", after=1)]
    assert done(await desk.do(act("open_trip", None), *chain)) == []
    assert done(await desk.do(act("open_trip", None, name="Oslo"))) == ["opened Oslo", "noted a", "noted b"]


async def test_dependents_behind_a_card_resume_under_their_own_policy(desk):
    await desk.trip("1")
    await desk.trip("2")
    first = await desk.do(act("buy"), act("note", "2", text="a", after=0), act("withdraw", "2", after=0))
    assert first.card.lines == ("Fare: 84", "Afterwards: Note", "Afterwards: Withdraw the trip")
    second = await desk.chat.click(first.card, "confirm")
    assert (done(first), done(second)) == ([], ["bought at 84", "noted a"])
    assert done(await desk.chat.click(second.card, "confirm")) == ["withdrawn"]


async def test_picking_a_value_runs_its_dependents_once(desk):
    await desk.trip()
    card = (await desk.do(act("pick_seat", who="Ada"), act("note", text="a", after=0))).card
    reply = await desk.chat.click(card, "2")
    assert (card.kind, done(reply), reply.ask.argument) == ("single_select", ["Ada in 1b", "noted a"], None)


async def test_dependents_of_a_refused_act_are_refused(desk):
    await desk.trip(status="withdrawn")
    reply = await desk.do(act("withdraw"), act("note", text="a", after=0))
    assert (done(reply), codes(reply)) == ([], ["not_offered", "prerequisite_failed"])


@pytest.mark.parametrize(
    ("asked", "code"),
    [
        (act("fly"), "unknown_operation"),
        (Act("boat.sail", "1"), "unknown_operation"),
        (act("_end_send", status="completed", send="s", destination="d"), "unknown_operation"),
        (act("_create", None, state={}), "unknown_operation"),
        (act("accept", price=1), "card_only"),
        (act("rename", name="Rome"), "no_change"),
        (act("note", text="a", offer="invented"), "unknown_offer"),
    ],
)
async def test_an_act_that_is_not_on_offer_or_changes_nothing_writes_nothing(desk, asked, code):
    await desk.trip(name="Rome")
    reply = await desk.do(asked)
    assert (codes(reply), reply.card, (await desk.case()).revision) == ([code], None, 1)


async def test_ambiguity_raises_a_selection_that_confirms_nothing_while_other_acts_go_on(desk):
    await desk.trip("1", name="Rome")
    await desk.trip("2", name="rome")
    reply = await desk.do(Act("trip.withdraw", name="Rome"), act("note", text="a"))
    assert (done(reply), reply.card.kind) == (["noted a"], "select_target")
    picked = await desk.chat.click(reply.card, "2")
    assert (done(picked), picked.card.kind, picked.card.case.id) == ([], "confirm_command", "2")


@pytest.mark.parametrize(
    ("kind", "blocked"),
    [
        ("do_not_submit", {"buy"}),
        ("no_external_effects", {"buy"}),
        ("do_not_delete", {"withdraw"}),
        ("draft_only", {"buy", "withdraw", "stamp"}),
    ],
)
async def test_a_constraint_blocks_its_own_risks_and_no_others(desk, kind, blocked):
    await desk.trip()
    for asked in (act("note", text="a"), act("buy"), act("withdraw"), act("stamp")):
        reply = await desk.do(asked, constraints=[Constraint(kind=kind)])
        assert ("blocked_by_constraint" in codes(reply)) == (asked.operation[5:] in blocked)


async def test_a_constraint_binds_the_click_of_its_turn_and_no_later_one(desk):
    await desk.trip()
    card = (await desk.do(act("buy"))).card
    reply = await desk.do(click=click(card), constraints=[Constraint(kind="do_not_submit")])
    assert (done(reply), codes(reply), reply.card) == ([], ["blocked_by_constraint"], card)
    assert done(await desk.chat.click(card, "confirm")) == ["bought at 84"]


async def test_ask_before_applying_puts_a_low_risk_act_behind_a_click(desk):
    await desk.trip()
    reply = await desk.do(act("note", text="a"), constraints=[Constraint(kind="ask_before_applying")])
    assert (done(reply), done(await desk.chat.click(reply.card, "confirm"))) == ([], ["noted a"])


async def test_keep_unchanged_drops_the_flagged_acts(desk):
    await desk.trip()
    keep = Constraint(kind="keep_unchanged", acts=[0])
    assert done(await desk.do(act("rename", name="A"), act("note", text="a"), constraints=[keep])) == [
        "noted a"
    ]


async def test_the_sandbox_must_be_acknowledged_and_refuses_the_top_risks_even_on_a_click(desk, redeploy):
    with pytest.raises(DefinitionError, match="acknowledge_autonomy"):
        App(*app.workflows.values(), mode="sandboxed_autonomous")
    await desk.trip()
    card = (await desk.do(act("withdraw"))).card
    sandbox = await redeploy(mode="sandboxed_autonomous", acknowledge_autonomy=True)
    assert codes(await sandbox.chat.click(card, "confirm")) == ["mode_refused"]
    reply = await sandbox.do(act("buy"), act("stamp"), act("note", text="a"), act("reissue", name="B"))
    assert (codes(reply).count("mode_refused"), done(reply), reply.card.kind) == (
        2,
        ["noted a"],
        "review_changes",
    )


async def test_a_condition_is_put_to_the_user_and_yes_confirms_nothing(desk):
    await desk.trip()
    conditional = [act("note", text="a", only_if="it rains"), act("withdraw", only_if="it snows")]
    rains, snows = sorted((await desk.do(*conditional)).cards, key=lambda card: card.title)
    assert (rains.kind, codes(await desk.chat.click(rains, "no"))) == ("boolean", ["instruction_declined"])
    reply = await desk.chat.click(snows, "yes")
    assert (done(reply), reply.card.kind) == ([], "confirm_command")


async def test_amending_a_conditional_act_keeps_its_condition(desk):
    await desk.trip()
    await desk.do(act("note", text="a", only_if="it rains"))
    reply = await desk.do(act("note", None, text="b", amends=True))
    assert (done(reply), done(await desk.chat.click(reply.card, "yes"))) == ([], ["noted b"])


async def test_acts_on_one_case_share_a_card_in_order_and_one_revision(desk):
    await desk.trip()
    reply = await desk.do(act("note", text="a"), act("buy"), act("note", text="b"), act("withdraw"))
    assert (done(reply), len(reply.cards)) == (["noted a"], 1)
    assert done(await desk.chat.click(reply.card, "confirm")) == ["bought at 84", "noted b", "withdrawn"]
    assert (await desk.case()).revision == 3


async def test_each_act_is_checked_against_the_state_that_the_earlier_ones_leave(desk):
    await desk.trip()
    reply = await desk.do(
        act("rename", name="A"), act("rename", name="A"), act("set_day", day="2031-01-01"), act("set_day")
    )
    assert (done(reply), codes(reply)) == (["named A", "day 2031-01-01", "day 2031-01-01"], ["no_change"])


async def test_more_commands_than_the_limit_refuses_the_whole_turn(desk):
    await desk.trip()
    reply = await desk.hears(Understanding(acts=[act("note", text="a")] * 33))
    assert (done(reply), codes(reply)) == ([], ["limit_exceeded"])
