import pytest

from tests.domain.travel import act, done
from turnledger import Question, Understanding

NOW, PROPOSED, AFTER = "current_committed_state", "proposed_state", "committed_state_after_turn"


@pytest.mark.parametrize(
    ("acts", "expected"),
    [
        ([], [("Rome", NOW)] * 3),
        ([act("rename", name="Bari")], [("Rome", NOW), ("Bari", AFTER), ("Bari", AFTER)]),
        ([act("reissue", name="Bari")], [("Rome", NOW), ("Bari", PROPOSED), ("Rome", NOW)]),
    ],
)
async def test_each_question_is_answered_in_order_and_states_its_true_basis(desk, acts, expected):
    await desk.trip(name="Rome")
    reply = await desk.do(
        *acts, questions=[Question(subject="name", basis=b) for b in (NOW, PROPOSED, AFTER)]
    )
    assert [(answer.facts["name"], answer.basis) for answer in reply.answers] == expected


async def test_an_open_card_is_a_proposal_until_its_case_changes(desk):
    await desk.trip(name="Rome")
    await desk.do(act("reissue", name="Bari"))
    asking = [Question(subject="name", basis=PROPOSED)]
    assert (await desk.do(questions=asking)).answers[0].text == "Rome, if you confirm: name: Bari."
    assert (await desk.do(act("note", text="a"), questions=asking)).answers[0].text == "Rome: name: Rome."


async def test_a_private_field_is_never_told(desk):
    await desk.trip(passport="X123")
    reply = await desk.do(questions=[Question(), Question(subject="passport")])
    assert [answer.status for answer in reply.answers] == ["answered", "unsupported"]
    assert "X123" not in reply.model_dump_json()


async def test_a_question_that_fits_two_cases_asks_which(desk):
    await desk.trip("1", name="Rome")
    await desk.trip("2", name="Oslo")
    [answer] = (await desk.do(questions=[Question()])).answers
    assert (answer.status, answer.text) == (
        "clarification_requested",
        "Which one do you mean: Rome; Oslo?",
    )
    await desk.trip("3", name="Rome")
    [answer] = (await desk.do(questions=[Question()])).answers
    assert answer.text == "Which one do you mean: Rome (1); Oslo; Rome (3)?"
    assert [row["values"]["id"] for row in answer.rows] == ["1", "2", "3"]


async def test_accepted_values_and_capabilities_come_from_the_definition_and_the_state(desk):
    await desk.trip(status="withdrawn")
    questions = [
        Question(topic="accepted_values", operation="trip.pick_seat", subject="seat"),
        Question(topic="capabilities", case="1"),
        Question(topic="capabilities"),
    ]
    seats, here, anywhere = (await desk.do(questions=questions)).answers
    assert seats.text == "The seat can be: Window; Aisle; Front, A+."
    assert ("Withdraw" in here.text, "Withdraw" in anywhere.text, "Accept" in anywhere.text) == (
        False,
        True,
        False,
    )


async def test_a_query_offers_only_the_rows_that_pass_a_dry_run(desk):
    await desk.trip()
    reply = await desk.do(questions=[Question(topic="query", query="trip.free_days")])
    assert (len(reply.answers[0].rows), [offer.label for offer in reply.offers]) == (
        3,
        ["May 2031", "May 2032"],
    )
    await desk.do(act("note", text="a digression"))
    assert done(await desk.do(reply.offers[1].act())) == ["day 2032-05-01"]


async def test_a_reply_ends_with_the_first_obligation_and_the_suggestions_that_could_work(desk):
    await desk.trip(status="collecting")
    reply = await desk.do(act("note", text="a"))
    assert (reply.blocks[-1].text, reply.ask.operation) == ("When do you leave?", "trip.set_day")
    assert [offer.label for offer in reply.offers] == ["Call it Home"]
    assert (await desk.do(reply.offers[0].act())).offers == []


async def test_a_disputed_receipt_is_asked_about_before_any_obligation(desk):
    await desk.trip(status="collecting")
    await desk.do(act("note", text="a"))
    assert (await desk.hears(Understanding(disputes=["wrong"]))).ask.text == "What should it be instead?"


async def test_a_general_question_is_answered_from_the_knowledge_source_alone(desk, redeploy):
    class Handbook:
        async def search(self, caller, question):
            return {"bags": ["One bag is free."], "pets": [], "junk": 7}[question]

    questions = [Question(topic="knowledge", text=text) for text in ("bags", "pets", "junk", "down")]
    assert (await desk.do(questions=questions[:1])).answers[0].status == "unsupported"
    answers = (await (await redeploy(knowledge=Handbook())).do(questions=questions)).answers
    assert [answer.status for answer in answers] == ["answered", "unsupported", *["source_unavailable"] * 2]
    assert (answers[0].text, answers[0].basis) == ("One bag is free.", "general_domain_knowledge")
