"""The numbered scenarios of a turn, on the travel desk."""

from datetime import date
from functools import partial
from uuid import uuid4

import pytest

from examples import travel_desk
from examples.travel_desk import LISBON, trips
from tests.scenarios.desk import ACCOUNT, USER, codes, happened, open_desk
from turnledger import Act, Click, Question, Retraction, Understanding
from turnledger.domain.scene import Narration

RENAME = Act("trip.set_name", "T1", {"name": "Porto"})
ASK_DATE = Question(workflow="trip", case="T1", subject="travel_date")


@pytest.fixture
def travel(run_app, sql):
    return partial(open_desk, run_app, sql, travel_desk)


async def bring_to_revision_3(desk):
    await desk.chat.send("lock the return flight of Lisbon")
    await desk.chat.send("move Lisbon to 15 May 2030")
    assert (await desk.case(trips, "T1")).revision == 3


async def rebooking_card(desk):
    card = (await desk.chat.send("rebook Lisbon")).card
    assert card.title == "Rebook Lisbon conference for €84.00?"
    return card


def refuse_inserts(sql, table):
    sql(f"ALTER TABLE turnledger.{table} ADD CONSTRAINT refuses CHECK (false) NOT VALID")


async def test_01_a_rename_retracted_mid_message_leaves_no_entry_event_or_receipt(travel):
    text = "Call it Porto. No, leave the name."
    desk = await travel({text: Understanding(acts=[RENAME], retractions=[Retraction(act=0)])})
    await bring_to_revision_3(desk)
    reply = await desk.chat.send(text)
    assert (happened(reply), codes(reply)) == ([], ["retracted"])
    assert (len(desk.journal()), desk.events()) == (2, 2)
    trip = await desk.case(trips, "T1")
    assert (trip.revision, trip.state.name) == (3, "Lisbon conference")


async def test_02_a_name_and_a_date_together_are_two_events_at_one_new_revision(travel):
    desk = await travel()
    await bring_to_revision_3(desk)
    reply = await desk.chat.send("rename Lisbon to Porto and move Lisbon to 2 June 2030")
    assert [(r.event, r.revision) for r in reply.receipts] == [("name_set", 4), ("travel_date_set", 4)]
    assert (desk.journal(), desk.events()) == (["committed"] * 4, 4)
    trip = await desk.case(trips, "T1")
    assert (trip.revision, trip.state.name, trip.state.travel_date) == (4, "Porto", date(2030, 6, 2))


async def test_03_a_rename_plus_a_question_gives_a_receipt_and_an_answer(travel):
    text = "Call it Porto. When is it?"
    desk = await travel({text: Understanding(acts=[RENAME], questions=[ASK_DATE])})
    await bring_to_revision_3(desk)
    reply = await desk.chat.send(text)
    assert [block.type for block in reply.blocks] == ["answer", "receipt", "ask"]
    assert happened(reply) == ["name_set"]
    [answer] = reply.answers
    assert (answer.facts, answer.basis) == ({"travel date": "May 15, 2030"}, "committed_state_after_turn")


async def test_04_a_click_plus_a_typed_question_queues_the_rebooking_and_answers(travel):
    desk = await travel({"When is it?": Understanding(questions=[ASK_DATE])})
    card = await rebooking_card(desk)
    reply = await desk.chat.send("When is it?", click=Click(card=card.id, option="confirm"))
    assert happened(reply) == ["rebooking_sent"]
    assert [answer.facts for answer in reply.answers] == [{"travel date": "May 14, 2030"}]
    [(destination, status, payload)] = desk.outbox()
    assert (destination, status, payload["flight"]) == ("airline", "pending", "TP 833")


async def test_05_two_trips_of_one_label_give_a_selection_card_and_no_event(travel):
    desk = await travel()
    await desk.client.create_case(trips, "T3", LISBON, account=ACCOUNT, owner=USER)
    reply = await desk.chat.send("rename Lisbon conference to Porto")
    assert (happened(reply), desk.events(), reply.card.kind) == ([], 0, "select_target")
    labels = [option.label for option in reply.card.options]
    assert labels == ["Lisbon conference (T1)", "Lisbon conference (T3)", "None of these"]
    picked = await desk.chat.click(reply.card, reply.card.options[1].id)
    assert [receipt.case.id for receipt in picked.receipts] == ["T3"]


async def test_06_a_malformed_second_act_holds_the_first(travel):
    malformed = Act("trip.set_travel_date", "T1", {"travel_date": "the 45th"})
    desk = await travel({"both": Understanding(acts=[RENAME, malformed])})
    reply = await desk.chat.send("both")
    assert sorted(codes(reply)) == ["held", "invalid_argument"]
    assert (happened(reply), desk.journal(), desk.events()) == ([], [], 0)


async def test_07_a_card_from_before_an_edit_sends_nothing(travel):
    desk = await travel()
    card = await rebooking_card(desk)
    await desk.chat.send("move Lisbon to 2 June 2030")
    reply = await desk.chat.click(card, "confirm")
    assert (codes(reply), happened(reply), desk.outbox()) == (["stale"], [], [])
    assert (await desk.case(trips, "T1")).state.status == "collecting"


async def test_08_a_second_click_shows_the_first_receipts_and_has_no_effect(travel):
    desk = await travel()
    card = await rebooking_card(desk)
    first, second = [await desk.chat.click(card, "confirm") for _ in range(2)]
    assert happened(first) == ["rebooking_sent"]
    assert (second.receipts, codes(second)) == (first.receipts, ["already_resolved"])
    assert (len(desk.outbox()), desk.events()) == (1, 2)


async def test_09_forbidden_text_refuses_a_click_and_a_clean_click_still_works(travel):
    desk = await travel()
    card = await rebooking_card(desk)
    reply = await desk.chat.click(card, "confirm", text="and make it first class")
    assert (codes(reply), happened(reply), desk.outbox()) == (["freeform_not_allowed"], [], [])
    assert happened(await desk.chat.click(card, "confirm")) == ["rebooking_sent"]


async def test_10_a_refused_commit_is_a_failed_entry_and_no_receipt(travel, sql):
    desk = await travel()
    refuse_inserts(sql, "events")
    reply = await desk.chat.send(acts=[RENAME])
    assert (codes(reply), happened(reply)) == (["command_failed"], [])
    assert (desk.journal(), desk.events()) == (["failed"], 0)
    assert (await desk.case(trips, "T1")).state == LISBON


class Writer:
    """A narrator that notes what it was given, and always tries to write the first answer."""

    def __init__(self):
        self.replies = []

    async def narrate(self, scene, outcome):
        self.replies.append(outcome.reply)
        return Narration(answers={0: "Of course you can."})


async def test_11_a_card_that_cannot_be_saved_is_neither_shown_nor_given_to_the_writer(travel, sql):
    writer = Writer()
    desk = await travel(narrator=writer)
    refuse_inserts(sql, "cards")
    reply = await desk.chat.send("call it Porto")
    assert (codes(reply), reply.cards, desk.events()) == (["interaction_unavailable"], [], 0)
    assert [seen.cards for seen in writer.replies] == [[]]


async def test_16_a_question_under_a_card_changes_neither_revision_nor_card(travel):
    desk = await travel()
    card = await rebooking_card(desk)
    reply = await desk.chat.send("status of Lisbon")
    assert [answer.facts["phase"] for answer in reply.answers] == ["awaiting rebooking confirmation"]
    assert (reply.cards, desk.card_status(card)) == ([card], "active")
    assert (await desk.case(trips, "T1")).revision == card.revision


class DeadSource:
    async def search(self, caller, question):
        raise ConnectionError


async def test_17_a_dead_knowledge_source_is_said_to_be_unavailable_and_no_answer_is_written(travel):
    desk = await travel(knowledge=DeadSource(), narrator=Writer())
    reply = await desk.chat.send(questions=[Question(topic="knowledge", text="Can I bring a cello?")])
    [answer] = reply.answers
    assert (answer.status, answer.basis) == ("source_unavailable", "general_domain_knowledge")
    assert answer.text == "The information needed for that is not available right now."


async def test_18_a_reply_reloads_with_equal_blocks_and_its_card_active(travel, run_app):
    desk = await travel()
    reply = await desk.chat.send("rebook Lisbon and status of Oslo")
    assert [block.type for block in reply.blocks] == ["answer", "receipt", "card"]
    elsewhere = await run_app(travel_desk.app)
    [turn] = await elsewhere.chat(ACCOUNT, USER, desk.chat.id).turns()
    assert (turn.reply, turn.cards) == (reply, {reply.card.id: "active"})


async def test_19_foreign_and_invented_cards_read_alike_and_an_unmatched_name_changes_nothing(travel):
    desk = await travel()
    card = await rebooking_card(desk)
    for account, user in [("rival", USER), (ACCOUNT, "bob"), (ACCOUNT, USER)]:
        other = await desk.client.conversation(account=account, user=user)
        replies = [await other.click(id, "confirm") for id in (card.id, str(uuid4()), "made-up")]
        assert codes(replies[0]) == ["not_found"]
        assert replies[0].blocks == replies[1].blocks == replies[2].blocks
    assert codes(await desk.chat.send("rename Atlantis to Porto")) == ["not_found"]
    assert (desk.events(), desk.outbox(), desk.card_status(card)) == (1, [], "active")
