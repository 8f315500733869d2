from datetime import UTC, datetime

import pytest

from tests.domain.travel import Desk, app, codes, done
from tests.shop import app as shop
from tests.shop import customer
from turnledger import Caller, Understanding
from turnledger.domain.cases import Snapshot
from turnledger.domain.scene import Scene
from turnledger.domain.turns import Turn, TurnInput
from turnledger.language.phrase_patterns import Phrase
from turnledger.language.phrases import PhraseReader


class ManyRomes:
    """A world in which many cases are called Rome."""

    async def cases(self, keys):
        return [Snapshot(key) for key in keys]

    async def owned(self, workflow, name, limit, *, whole):
        return [str(number) for number in range(limit)] if name == "Rome" else []


async def read(text, locale=None, application=app):
    now = datetime(2031, 1, 15, 12, tzinfo=UTC)
    turn = Turn("t", "c", Caller("a", "ada"), TurnInput(text=text, locale=locale), now)
    return await PhraseReader().understand(Scene(application, turn, world=ManyRomes()))


def acts_of(understanding):
    return [
        (act.operation[5:], *filter(None, [act.name]), *act.arguments.values()) for act in understanding.acts
    ]


@pytest.mark.parametrize(
    "text",
    [
        "call it Old Rome",
        "CALL IT Old Rome",
        "  call \t it\u00a0Old Rome \r\n",
        "\ufeffcall it Old Rome\u200b",
        "\u2003call it Old Rome\u2009",
        "call it Old Rome,thanks",
        "Call it Old Rome.",
        "call it Old Rome!!!",
        "call it Old Rome…",
        'call it "Old Rome".',
        "call it “Old Rome”",
        'call it “Old Rome"',
        "call it \u2018Old Rome\u2019",
        "call it 'Old Rome'",
        "call it «Old Rome»",
        "please call it Old Rome",
        "call it Old Rome please",
        "Hi, could you please call it Old Rome, thanks!",
    ],
)
async def test_a_phrase_reads_the_same_however_it_is_typed(text):
    found = await read(text)
    assert (acts_of(found), found.constraints) == ([("rename", "Old Rome")], ())
    assert "Old Rome" in text[slice(*found.acts[0].sources["name"].words)]


@pytest.mark.parametrize(
    ("text", "locale", "acts"),
    [
        ("I won\u2019t go", None, [("withdraw",)]),
        ("i wont go thanks", None, [("withdraw",)]),
        ("note Ada's and note the Smiths' car", None, [("note", "Ada's"), ("note", "the Smiths' car")]),
        (
            "note a; note b\nnote c, and then withdraw it",
            None,
            [("note", "a"), ("note", "b"), ("note", "c"), ("withdraw",)],
        ),
        ('note "tea, milk and withdraw it"', None, [("note", "tea, milk and withdraw it")]),
        ("note a,order lunch,dinner", None, [("note", "a"), ("order_meals", ["lunch", "dinner"])]),
        ("note ada@example.com.", None, [("note", "ada@example.com")]),
        ("rename Rome to Bari", None, [("rename", "Rome", "Bari")]),
        ('rename "Go to Rome" to "Go to Bari"', None, [("rename", "Go to Rome", "Go to Bari")]),
        ("leave on March 3, 2031 and note a", None, [("set_day", "2031-03-03"), ("note", "a")]),
        ("leave on tomorrow", None, [("set_day", "2031-01-16")]),
        ("leave on 03/04/2031", "en-US", [("set_day", "2031-03-04")]),
        ("my budget is €1,290.50", "en", [("set_budget", {"amount": "1290.50", "currency": "EUR"})]),
        ("order Lunch, late snack and dinner", None, [("order_meals", ["lunch", "late_snack", "dinner"])]),
        ('tag it "black and white", "b" and c', None, [("tag", ["black and white", "b", "c"])]),
        (
            "Ciao, chiamalo Roma e partirò il 03/04/2031 per favore",
            "it-IT",
            [("rename", "Roma"), ("set_day", "2031-04-03")],
        ),
        ("partiro' il 3 marzo 2031", "it", [("set_day", "2031-03-03")]),
        ("PARTIRO\u0300 IL 3 marzo 2031", "it", [("set_day", "2031-03-03")]),
        ("chiamalo Roma è bella", "it", [("rename", "Roma è bella")]),
        ("note a and withdraw it", "it", [("note", "a"), ("withdraw",)]),
    ],
)
async def test_clauses_and_values_are_read_as_they_were_meant(text, locale, acts):
    found = await read(text, locale)
    assert (acts_of(found), found.constraints) == (acts, ())


@pytest.mark.parametrize(
    "text",
    [
        "don't withdraw it",
        "withdraw it if it rains",
        "what if I withdraw it?",
        "note a and withdarw it",
        "note a, but not yet",
        "note tea and biscuits",
        "rename Go to Rome to Bari",
        "leave on some day",
        "order lunch and caviar",
        "note",
        "yes",
        "?!",
    ],
)
async def test_if_any_clause_is_unknown_or_can_be_cut_two_ways_nothing_is_read(text):
    assert await read(text) == Understanding(unreadable=True)


@pytest.mark.parametrize(
    "text", ["call it Rome?", "note say thanks", "call it Say Hello", "tag it a and do not save it"]
)
async def test_a_reading_that_could_be_wrong_is_shown_on_a_card_first(text):
    assert [constraint.kind for constraint in (await read(text)).constraints] == ["ask_before_applying"]


@pytest.mark.parametrize("text", ["leave on 03/04/2031", "leave on 30 February 2031", "my budget is 12"])
async def test_a_value_that_the_words_do_not_settle_is_asked_about(text):
    [act] = (await read(text)).acts
    assert (act.arguments, len(act.unclear)) == ({}, 1)


async def test_constraints_questions_and_retractions_are_read_beside_acts():
    found = await read(
        "open a trip to Oslo and note a but don\u2019t submit anything. Status of Rome? Never mind"
    )
    assert [act.after for act in found.acts] == [None, 0]
    assert (found.constraints[0].kind, found.questions[0].name) == ("do_not_submit", "Rome")
    assert [retraction.act for retraction in found.retractions] == [0, 1]


async def test_the_translation_of_a_phrase_is_understood():
    translated = app.but(wording={"it": {"note {text}": "annota {text}"}})
    assert acts_of(await read("annota pane", "it", translated)) == [("note", "pane")]


@pytest.mark.parametrize(
    "unit",
    [
        "“",
        "«",
        " 'a",
        '"',
        " ",
        "\n",
        ", ",
        "and ",
        "please ",
        "rename a to ",
        "note a. ",
        "leave on 1, ",
        "1",
    ],
)
async def test_the_longest_hostile_message_is_read_as_nothing(unit):
    found = await read((unit * 32_000)[:31_998] + " x")
    assert found == Understanding(unreadable=True)


def test_a_phrase_with_many_blanks_is_not_tried_in_every_cut():
    text = "go " + "a to " * 119
    assert Phrase("go {a} to {b} to {c} to {d} to {e} to {f} now").matches(text, (0, len(text))) == []


async def test_a_whole_conversation_needs_no_model(run_app):
    client = await run_app(app)
    desk = Desk(client, "a", await client.conversation(account="a", user="ada"))
    send = desk.chat.send
    await desk.trip()
    assert codes(await send("make it nicer")) == ["unreadable", "can_ask"]

    asked = (await send("leave on 03/04/2031")).ask.text
    assert "March 4, 2031" in asked
    assert "April 3, 2031" in asked
    assert done(await send("April 3, 2031, please")) == ["day 2031-04-03"]

    await send("pick a seat")
    assert (await send('"Ada"')).card.kind == "single_select"
    assert done(await send("front, a+")) == ["Ada in 2a"]

    await send("when can I go?")
    assert done(await send("may 2032")) == ["day 2032-05-01"]

    card = (await send("withdraw it")).card
    for yes in ("yes", "Confirm"):
        reply = await send(yes)
        assert (codes(reply), reply.card) == (["channel_not_allowed"], card)
    assert codes(await send("never mind")) == ["retracted"]

    await desk.trip("2", status="asking", name="Oslo")
    await send("show Oslo")
    reply = await send("Sì, stato di Oslo", locale="it")
    assert (done(reply), reply.answers[0].facts["status"]) == (["settled fine"], "draft")


async def test_a_question_about_no_known_case_cannot_swallow_a_condition(run_app):
    chat = await customer(await run_app(shop), "381")
    held = await chat.send("note fragile but show me before you change anything")
    assert (held.receipts, held.notices[0].code) == ([], "unreadable")
    both = await chat.send("note fragile and show 381")
    assert (len(both.receipts), both.answers[0].status) == (1, "answered")
