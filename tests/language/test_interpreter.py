from datetime import UTC, date, datetime

import orjson
import pytest

from tests.language.planner import LOW, OSLO, ROME, Changed, Extra, Guide, Trip, app, guides, planning, trips
from tests.language.scripts import codes, events, reading, request, unit, verdicts
from turnledger import Act, App, Workflow
from turnledger.domain.turns import Click

RENAME = request("Call Rome Spring break", "trip.rename", {"name": "Spring break"}, case="Rome")
RENAME_OSLO = request("and Oslo Fjords", "trip.rename", {"name": "Fjords"}, case="Oslo")
WITHDRAW = request("Withdraw Rome", "trip.withdraw", case="Rome")


def day(words, **parts):
    return {"words": words, "date": parts}


def set_day(text, words, parts, **fields):
    return request(text, "trip.set_day", {"day": day(words, **parts)}, **fields)


@pytest.fixture
async def talk(run_app, request):
    return await planning(run_app, effort=getattr(request, "param", "medium"))


# Low effort leaves out model checks only. What code stops, it stops there too.
at_low_effort_too = pytest.mark.parametrize("talk", ["low", "medium"], indirect=True)


async def test_a_simple_turn_takes_five_calls_and_records_the_words_of_each_value(talk, sql):
    reply = await talk.say(RENAME)
    assert events(reply) == ["renamed"]
    assert talk.tasks == ["read", "extract", "verify", "acknowledge", "review"]
    assert (await talk.state(ROME)).name == "Spring break"
    record = "".join(row for (row,) in sql("select t::text from turnledger.turns t")).replace('""', '"')
    assert '"words":[10,22]' in record.replace(" ", "")
    assert all(f"{task}@" in record for task in talk.tasks)


async def test_a_token_means_nothing_in_a_later_turn_that_has_the_same_schema(talk):
    await talk.say(request("Rename Rome", "trip.rename", case="Rome"))
    await talk.say(unit("question", "What is Oslo?", case="Oslo"))
    before = {case["label"]: case["case"] for case in talk.inputs("read")[0]["cases"]}
    schema = talk.model.requests[0].schema_json
    await talk.say(request("Spring", "trip.rename", {"name": "Spring"}, continues="w1"))
    assert talk.model.requests[0].schema_json == schema
    assert {case["label"]: case["case"] for case in talk.inputs("read")[0]["cases"]} != before
    assert [(await talk.state(case)).name for case in (ROME, OSLO)] == ["Spring", "Oslo"]


async def test_a_model_sees_no_id_no_hidden_field_and_no_other_users_case(run_app):
    talk = await planning(run_app, rome={"guide_id": "id-guide"})
    seat = request(
        "Aisle seat for Rome", "trip.pick_seat", {"seat": {"words": "Aisle", "choice": "v2"}}, case="Rome"
    )
    await talk.say(seat, WITHDRAW, unit("question", "What about Oslo?", case="Oslo"))
    sent = "".join(asked.message + asked.schema_json for asked in talk.model.requests)
    await talk.say(unit("chitchat", "Hm"))
    sent += "".join(asked.message + asked.schema_json for asked in talk.model.requests)
    assert (await talk.state(ROME)).seat == "id-s2"
    assert "Oslo" in sent
    assert not [
        secret for secret in (ROME, OSLO, "id-guide", "id-s1", "SECRET", "passport", "Lima") if secret in sent
    ]


@at_low_effort_too
async def test_a_faulty_reading_gets_one_repair_with_its_error_and_then_nothing_runs(talk):
    for change, error in [
        ({"last": 9}, "no range within 1 to 4"),
        ({"first": 2}, "in no unit: 1"),
        ({"last": 3}, "in no unit: 4"),
        ({"operation": "trip._create"}, "operation"),
        ({"case": ROME}, "case"),
        ({"offer": "o1"}, "offer"),
        ({"id": 2}, "id must be 1"),
        ({"after": 1}, "earlier request"),
        ({"case": {"words": "Paris"}}, "did not write 'Paris'"),
        ({"only_if": "if it rains"}, "did not write"),
        ({"operation": "trip.open_trip"}, "creates its case"),
    ]:
        reply = await talk.say(
            RENAME, read=lambda a, c=change: {"units": [reading([RENAME], a)["units"][0] | c]}
        )
        assert talk.tasks == ["read", "read"]
        assert error in talk.model.requests[1].repair.error
        assert (codes(reply), events(reply)) == (["unreadable"], [])

    def overlapping(asked):
        return {"units": [*reading([RENAME], asked)["units"], {"kind": "chitchat", "first": 4, "last": 4}]}

    assert events(await talk.say(RENAME, read=[overlapping, None])) == ["renamed"]
    assert "must start after word 4" in talk.model.requests[1].repair.error


@at_low_effort_too
async def test_an_act_that_stays_malformed_holds_the_acts_on_its_case_alone(talk, sql):
    invented = request("and set its budget", "trip.set_budget", {"budget": "€900"}, case="Rome")
    reply = await talk.say(RENAME, invented)
    assert codes(reply) == ["not_understood", "held"]
    assert talk.tasks.count("extract") == 3
    assert (await talk.client.load_case(trips, ROME, account="acme")).revision == 1
    reply = await talk.say(RENAME, invented, RENAME_OSLO)
    assert [receipt.case.id for receipt in reply.receipts] == [OSLO]
    assert events(await talk.say(RENAME, unit("unclear", "and the thing"))) == []


async def test_verify_only_takes_away(talk):
    for verdict in ("not_requested", "wrong_record"):
        reply = await talk.say(RENAME, verify=lambda asked, v=verdict: verdicts(asked, a1=v))
        assert (codes(reply), events(reply)) == (["not_understood"], [])
    for verdict in ("not_stated", "different", "incomplete", "too_much"):
        reply = await talk.say(RENAME, verify=lambda asked, v=verdict: verdicts(asked, name=v))
        assert (reply.ask.argument, events(reply)) == ("name", [])
    for answer in ({"missed": []}, {"a1": {"act": "confirmed", "arguments": {}}, "missed": []}):
        assert codes(await talk.say(RENAME, verify=answer)) == ["unreadable"]


async def test_a_missed_constraint_earns_one_more_reading_and_then_nothing_runs(talk):
    aside = unit("chitchat", "but ask me first")

    def finds(kind, first=5):
        return lambda asked: verdicts(asked, [{"kind": kind, "first": first, "last": 8}])

    assert codes(await talk.say(RENAME, aside, verify=finds("constraint"))) == ["unreadable"]
    assert talk.tasks.count("read") == 2
    assert codes(await talk.say(RENAME, aside, verify=finds("request"))) == ["not_understood", "held"]
    await talk.say(RENAME, aside, verify=finds("request", first=1))
    assert "already read as a request" in talk.model.requests[-1].repair.error
    better = [RENAME, unit("constraint", aside["text"], constraint="ask_before_applying")]
    reply = await talk.say(
        RENAME, aside, verify=[finds("constraint"), None], read=[None, lambda asked: reading(better, asked)]
    )
    assert (reply.card.kind, events(reply)) == ("confirm_command", [])


@at_low_effort_too
async def test_keep_unchanged_drops_what_touches_it_from_text_form_or_click(talk):
    keep = unit("constraint", "but leave Rome alone", constraint="keep_unchanged")
    form = {"acts": [Act("trip.set_day", ROME, {"day": "2027-05-01"})]}
    reply = await talk.say(keep, parts=form, respects={"f1": "touches"})
    assert (reply.card.kind, events(reply)) == ("confirm_command", [])
    reply = await talk.say(RENAME, RENAME_OSLO, keep, respects={"a1": "touches", "a2": "leaves"})
    assert [receipt.case.id for receipt in reply.receipts] == [OSLO]
    assert codes(await talk.say(RENAME, keep, respects="not JSON")) == ["unreadable"]
    click = {"click": Click(card=(await talk.say(WITHDRAW)).card.id, option="confirm")}
    assert codes(await talk.say(keep, parts=click, respects={"click": "touches"})) == [
        "blocked_by_constraint"
    ]
    assert await talk.state(ROME) == Trip(name="Rome")


@at_low_effort_too
async def test_code_computes_dates_and_asks_about_what_is_ambiguous(talk):
    await talk.say(set_day("Rome tomorrow", "tomorrow", {"offset_days": 1}, case="Rome"))
    for words, parts in [
        ("03/04", {"numeric": "03/04"}),
        ("03/04", {"day": 3, "month": 4}),
        ("tomorrow", {"offset_days": 2}),
        ("30 February", {"day": 30, "month": 2}),
    ]:
        reply = await talk.say(set_day(f"Rome {words}", words, parts, case="Rome"))
        assert (reply.ask.argument, events(reply)) == ("day", [])
    added_year = set_day("Rome 3 May", "3 May", {"day": 3, "month": 5, "year": 2031}, case="Rome")
    assert codes(await talk.say(added_year)) == ["not_understood"]
    assert (await talk.state(ROME)).day == date(2027, 1, 14)
    at = {"words": "tomorrow at 7 pm", "date": {"offset_days": 1}, "time": {"hour": 7, "meridiem": "pm"}}
    pickup = request("Pickup tomorrow at 7 pm", "trip.set_pickup", {"at": at}, case="Rome")
    await talk.say(pickup, parts={"timezone": "Europe/Rome"})
    assert (await talk.state(ROME)).pickup == datetime(2027, 1, 14, 18, tzinfo=UTC)
    cleared = {"day": {"words": "No date", "cleared": "yes"}}
    await talk.say(request("No date for Rome", "trip.set_day", cleared, case="Rome"))
    assert (await talk.state(ROME)).day is None


@at_low_effort_too
async def test_an_amount_is_the_whole_of_what_the_user_wrote(talk):
    for written, words in [
        ("€1,290", "290"),
        ("30k", "30"),
        ("$30", "30"),
        ("30 dollars", "30"),
        ("-30", "30"),
    ]:
        reply = await talk.say(
            request(f"Budget {written}", "trip.set_budget", {"budget": words}, case="Rome")
        )
        assert events(reply) == [], written
    await talk.say(request("Budget 30 for Rome", "trip.set_budget", {"budget": "30"}, case="Rome"))
    assert (await talk.state(ROME)).budget.model_dump() == {"amount": 30, "currency": "EUR"}


async def test_a_refusal_earns_one_reread_and_then_a_question(talk):
    budget = request("Not €5000 but €50", "trip.set_budget", {"budget": "€5000"}, case="Rome")
    for second in (None, {"budget": None}):
        reply = await talk.say(budget, extract=[None, second])
        assert (codes(reply), reply.ask.argument, talk.tasks.count("extract")) == (["refused"], "budget", 2)
        assert len(talk.tasks) <= 5
    assert talk.inputs("extract")[1]["refused"]["reason"] == "That is over the limit."
    await talk.say(budget, extract=[None, {"budget": {"words": "€50"}}])
    assert (await talk.state(ROME)).budget.amount == 50


async def test_lists_of_objects_are_read_part_by_part(talk):
    extras = [
        {"kind": {"words": "suitcases", "choice": "bag"}, "quantity": {"words": "two"}},
        {"kind": {"words": "lunch", "choice": "meal"}, "quantity": None},
    ]
    await talk.say(request("Add two suitcases and lunch", "trip.add_extras", {"extras": extras}, case="Rome"))
    assert (await talk.state(ROME)).extras == [Extra(kind="bag", quantity=2), Extra(kind="meal")]


async def test_a_correction_inherits_the_case_and_the_year(talk):
    first = set_day("Rome on 3 May 2029", "3 May 2029", {"day": 3, "month": 5, "year": 2029}, case="Rome")
    second = set_day("no, 9 June", "9 June", {"day": 9, "month": 6}, corrects=1)
    assert events(await talk.say(first, second)) == ["changed"]
    assert (await talk.state(ROME)).day == date(2029, 6, 9)
    unread = set_day("no, Oslo later", "never said", {}, corrects=1, case="Oslo")
    assert events(await talk.say(first, unread)) == []
    assert events(await talk.say(first, second, unit("cancel", "forget it", request=1))) == []


async def test_an_act_gathers_values_over_turns_and_a_correction_replaces_its_card(talk):
    when = {"day": day("3 May 2029", day=3, month=5, year=2029)}
    assert (
        await talk.say(request("Rebook Rome 3 May 2029", "trip.rebook", when, case="Rome"))
    ).ask.argument == "budget"
    await talk.say(unit("question", "What is Oslo?", case="Oslo"))
    old = (await talk.say(request("€80", "trip.rebook", {"budget": "€80"}, continues="w1"))).card
    when = {"day": day("9 June", day=9, month=6)}
    await talk.say(request("Make it 9 June", "trip.rebook", when, continues="w1"))
    reply = await talk.say(request("I meant Oslo", "trip.rebook", continues="w1", case="Oslo"))
    assert len(reply.cards) == 1
    assert events(await talk.chat.click(old, "confirm")) == []
    await talk.chat.click(reply.card, "confirm")
    oslo = await talk.state(OSLO)
    assert (oslo.day, oslo.budget.amount, (await talk.state(ROME)).day) == (date(2029, 6, 9), 80, None)


async def test_a_bare_name_resumes_a_request_that_fitted_too_many_cases(talk):
    for n in range(8):
        await talk.client.create_case(trips, f"t{n}", Trip(name=f"Tour n{n}"), account="acme", owner="ada")
    reply = await talk.say(request("Call my trip Spring", "trip.rename", {"name": "Spring"}))
    assert (codes(reply), reply.ask.text) == (["too_many_matches"], "Rename: which one do you mean?")
    assert codes(await talk.say(request("Olso", "trip.rename", name="Olso", continues="w1"))) == ["not_found"]
    reply = await talk.say(request("Oslo", "trip.rename", name="Oslo", continues="w1"))
    assert ((await talk.state(OSLO)).name, reply.ask.operation) == ("Spring", None)


async def test_a_bare_value_answers_an_obligation(run_app):
    talk = await planning(run_app, rome={"stage": "needs_day"})
    assert (await talk.say(RENAME)).ask.text == "When do you leave?"
    await talk.say(set_day("tomorrow", "tomorrow", {"offset_days": 1}, continues="w1"))
    assert (await talk.state(ROME)).day == date(2027, 1, 14)


async def test_a_query_takes_arguments_and_its_row_can_be_taken_up(talk):
    asked = unit("question", "Three free days?", topic="query", query="trip.free_days", case="Oslo")
    assert len((await talk.say(asked | {"values": {"count": "Three"}})).offers) == 3
    await talk.say(request("The second", "trip.rename", offer="o2"))
    assert "is for trip.set_day" in talk.model.requests[1].repair.error
    await talk.say(request("The second", "trip.set_day", offer="o2"))
    assert (await talk.state(OSLO)).day == date(2027, 6, 2)


async def test_dependents_use_the_case_that_the_message_creates_and_fall_with_it(talk):
    hire = request("Hire Marco", "guide.hire", {"name": "Marco"})
    reply = await talk.say(hire, request("for Rome", "trip.assign", case="Rome", after=1))
    assert (await talk.state(ROME)).guide_id == reply.receipts[0].case.id
    opened = request("New trip Paris", "trip.open_trip", {"name": "Paris"})
    budget = request("with €90", "trip.set_budget", {"budget": "€90"}, after=1)
    reply = await talk.say(opened, budget)
    assert (await talk.state(reply.receipts[0].case.id)).budget.amount == 90
    assert (
        events(await talk.say(opened, budget, verify=lambda asked: verdicts(asked, a1="not_requested"))) == []
    )


async def test_another_case_is_given_by_its_token_or_its_name(talk):
    await talk.client.create_case(guides, "id-g1", Guide(name="Marco"), account="acme", owner="ada")
    for label, case, said in [("Rome", ROME, {"words": "Marco", "choice": "v1"}), ("Oslo", OSLO, "Marco")]:
        await talk.say(request("Assign Marco", "trip.assign", {"guide_id": said}, case=label))
        assert (await talk.state(case)).guide_id == "id-g1"


@at_low_effort_too
async def test_conditions_hypotheticals_disputes_and_retractions_change_nothing(talk):
    conditional = RENAME | {"text": "Call Rome Spring break if it is sunny", "only_if": "if it is sunny"}
    assert (await talk.say(conditional)).card.kind == "boolean"
    moved = await talk.say(request("I meant Oslo", "trip.rename", continues="w1", case="Oslo"))
    assert (moved.card.kind, events(moved)) == ("boolean", [])
    assert codes(await talk.say(unit("cancel", "Forget that", waiting="w1"))) == ["retracted"]
    assert (await talk.say(unit("question", "What if I withdrew Rome?", case="Rome"))).answers
    assert (await talk.say(unit("dispute", "That is wrong"))).ask.text == "What should it be instead?"
    assert await talk.state(ROME) == Trip(name="Rome")


async def test_a_typed_yes_counts_only_where_the_card_allows_it(run_app):
    talk = await planning(run_app, rome={"stage": "polled"})
    yes = unit("card_answer", "Yes please", button="b1.1")
    await talk.say(unit("question", "Show Rome", case="Rome"))
    assert (
        events(await talk.say(yes, verify=lambda asked: verdicts(asked, card_answer="not_requested"))) == []
    )
    assert events(await talk.say(yes)) == ["changed"]
    await talk.say(WITHDRAW)
    assert codes(await talk.say(yes)) == ["channel_not_allowed"]
    assert (await talk.state(ROME)).stage == "kept"


async def test_high_effort_votes_and_lets_verify_judge_the_cross_check(talk):
    high, finding = {"effort": "high"}, {"act": "a1", "first": 2, "last": 2, "problem": "Perhaps Oslo."}

    def other(**change):
        return lambda asked: reading([RENAME | change], asked)

    split = [None, other(case="Oslo"), other(operation="trip.withdraw")]
    assert codes(await talk.say(RENAME, parts=high, read=split)) == ["unreadable"]
    findings = [{"findings": [finding | {"act": "a9"}]}, {"findings": [finding]}]
    reply = await talk.say(RENAME, parts=high, read=[other(case="Oslo"), None, None], cross_check=findings)
    assert [receipt.case.id for receipt in reply.receipts] == [ROME]
    assert [asked["doubts"] for asked in talk.inputs("verify")] == [[finding]] * 3
    await talk.say(RENAME_OSLO, parts=high)
    assert len(talk.tasks) == 10


async def test_two_hundred_operations_and_the_longest_message_fit_the_budget(run_app):
    large = Workflow("large", Trip)
    for number in range(200):

        def change(trip: Trip, name: str, day: date, count: int) -> Changed:
            return Changed()

        about = f"Change part {number} of the record. " + "It has a long explanation. " * 20
        large.operation(name=f"change_part_{number}", description=about, risk=LOW)(change)
    talk = await planning(run_app, App(*app.workflows.values(), large))
    filler = unit("chitchat", " ".join(["we had a very nice time there"] * 50))
    renames = [request(f"Call Rome N{n}", "trip.rename", {"name": f"N{n}"}, case="Rome") for n in range(20)]
    reply = await talk.say(*(one for rename in renames for one in (filler, rename)))
    assert events(reply) == ["renamed"] * 20
    assert len(talk.tasks) == 24
    assert b"oneOf" not in orjson.dumps(talk.model.requests[0].schema)
