"""A turn from the client's side, and what it leaves in the journal."""

import asyncio

import pytest

from tests.shop import Order, app, codes, customer, noting, orders
from turnledger import (
    Act,
    Busy,
    Conflict,
    InvalidInput,
    LimitExceeded,
    NotFound,
    SetupError,
    Unavailable,
    Understanding,
    start,
)
from turnledger.journal.reader import Reader
from turnledger.journal.session import connect


@pytest.fixture
async def client(run_app):
    return await run_app(app)


@pytest.fixture
async def chat(client):
    return await customer(client, "381")


async def test_a_receipt_is_worded_from_the_event_that_the_journal_holds(chat, sql):
    sql("""CREATE FUNCTION reword() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           NEW.state := convert_to(replace(convert_from(NEW.state, 'UTF8'), 'asked', 'stored'), 'UTF8');
           RETURN NEW; END $$""")
    sql("CREATE TRIGGER reword BEFORE INSERT ON turnledger.events FOR EACH ROW EXECUTE FUNCTION reword()")
    assert (await chat.send("note asked")).receipts[0].text == "Noted: stored"


async def test_no_receipt_is_given_for_an_event_that_cannot_be_read_back(chat, sql):
    sql("CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$")
    sql("CREATE TRIGGER lose BEFORE INSERT ON turnledger.events FOR EACH ROW EXECUTE FUNCTION lose()")
    assert (await chat.send("note lost")).receipts == []
    # Each allowed attempt refused to answer, and only the plain ending did.
    assert sql("SELECT attempt FROM turnledger.turns") == [(app.limits.attempts + 1,)]


async def test_each_turn_leaves_a_replay_record_that_a_resend_does_not_touch(chat, sql, database_url):
    reply = await chat.send("note hello", key="k")
    before = sql("SELECT t::text FROM turnledger.turns t")
    assert await chat.send("note hello", key="k") == reply
    assert sql("SELECT t::text FROM turnledger.turns t") == before
    with connect(database_url) as connection:
        stored = Reader(connection).turn("shop", reply.turn_id)
    assert (stored.phase, stored.reply, stored.ending.events) == (
        "delivered",
        reply,
        reply.receipts[0].event_ids,
    )
    assert stored.plan.understanding.acts[0].arguments == {"text": "hello"}
    assert [(binding.case.id, binding.revision) for binding in stored.plan.seen.cases] == [("381", 1)]
    assert [(r.status, r.sources["text"].words) for r in stored.plan.results] == [
        ("ready_to_execute", (5, 10))
    ]
    assert list(stored.ending.phases) == ["interpreted", "reduced", "executing", "committed", "composed"]


async def test_a_reload_shows_the_same_reply_and_the_cards_current_status(chat):
    reply = await chat.send("cancel my order")
    await chat.click(reply.card, "decline")
    first, _ = await chat.turns()
    assert (first.input.text, first.reply, first.cards) == (
        "cancel my order",
        reply,
        {reply.card.id: "declined"},
    )


async def test_a_key_reused_for_another_message_is_a_conflict(chat):
    await chat.send("note one", key="k")
    with pytest.raises(Conflict, match="another message"):
        await chat.send("note two", key="k")


@pytest.mark.parametrize(
    ("acts", "code"),
    [
        ([Act("order.fly", "381")], "unknown_operation"),
        ([Act("order._create", "9", {"state": {}})], "unknown_operation"),
        ([Act("order.note", "381", {"text": 5})], "invalid_argument"),
        ([Act("order.note", "381", {"text": "x", "colour": "red"})], "invalid_argument"),
        ([*noting("fine"), Act("order.note", "381", {"text": []})], "invalid_argument"),
        ([Act("order.explode", "381")], "command_failed"),
    ],
)
async def test_a_bad_act_writes_nothing_and_the_next_turn_works(client, chat, acts, code):
    reply = await chat.send(acts=acts)
    assert (codes(reply)[0], reply.receipts) == (code, [])
    assert "secret" not in reply.as_text()
    await chat.send("note next")
    assert (await client.load_case(orders, "381", account="shop")).state.notes == ["next"]


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ({"text": "x" * 32_001}, LimitExceeded),
        ({"acts": noting("x") * 33}, LimitExceeded),
        ({"acts": noting("x" * 1_000_001)}, LimitExceeded),
        ({"acts": noting("x", "9" * 201)}, LimitExceeded),
        ({"text": "hi", "key": "k" * 201}, LimitExceeded),
        ({"attachments": [{"name": "a", "uri": "b"}] * 17}, LimitExceeded),
        ({"text": "hi", "key": "a\0b"}, InvalidInput),
        ({"text": " \n"}, InvalidInput),
        ({"text": "hi", "timezone": "Mars/Olympus"}, InvalidInput),
        ({"text": "hi", "colour": "red"}, InvalidInput),
        ({"acts": noting(object())}, InvalidInput),
    ],
)
async def test_input_past_a_limit_is_refused_before_anything_is_stored(chat, message, error):
    with pytest.raises(error):
        await chat.send(**message)
    assert await chat.turns() == []


async def test_text_stays_text_and_what_cannot_be_stored_is_replaced(client, chat):
    text = "'); DROP TABLE x; -- %s {0} \\u0000 \\ \" 😀 a\0b \ud800"
    await chat.send(acts=noting(text))
    expected = text.replace("\0", "\ufffd").replace("\ud800", "\ufffd")
    assert (await client.load_case(orders, "381", account="shop")).state.notes == [expected]


async def test_creating_a_case_again_changes_nothing_and_another_state_or_owner_conflicts(client, chat):
    await chat.send("note kept")
    again = await client.create_case(orders, "381", Order(), account="shop", owner="ada")
    assert (again.revision, again.state.notes) == (2, ["kept"])
    for state, owner in ((Order(notes=["x"]), "ada"), (Order(), "bob")):
        with pytest.raises(Conflict, match="already exists"):
            await client.create_case(orders, "381", state, account="shop", owner=owner)


async def test_something_else_given_for_a_card_or_a_workflow_is_named(client, chat):
    reply = await chat.send("cancel my order")
    for mistake, cause in [
        (chat.click(reply, "confirm"), "This is a Reply"),
        (client.invalidate_card(reply, account="shop"), "This is a Reply"),
        (client.review(reply, account="shop", operator="eve", approve=True), "This is a Reply"),
        (client.load_case(Order, "381", account="shop"), "not the class of its state"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            await mistake


async def test_a_case_is_created_and_loaded_by_its_workflows_name(client):
    await client.create_case("order", "1", {"notes": ["a"]}, account="shop", owner="ada")
    assert (await client.load_case("order", "1", account="shop")).state == {"notes": ["a"], "status": "paid"}
    with pytest.raises(InvalidInput, match="status"):
        await client.create_case("order", "2", {"status": "lost"}, account="shop", owner="ada")
    for workflow, case in (("order", "2"), ("invoice", "1")):
        with pytest.raises(NotFound):
            await client.load_case(workflow, case, account="shop")


class Gate:
    """An interpreter that holds each message until it is let through."""

    def __init__(self):
        self.entered, self.open = asyncio.Event(), asyncio.Event()

    async def understand(self, scene):
        self.entered.set()
        await self.open.wait()
        return Understanding(acts=tuple(noting(scene.turn.input.text)))


async def test_a_slow_turn_does_not_hold_up_another_conversation(run_app):
    gate = Gate()
    client = await run_app(app.but(interpreter=gate))
    slow = asyncio.create_task((await customer(client, "381")).send("slow"))
    await gate.entered.wait()
    assert (await (await customer(client, key="phone")).send(acts=noting("fast"))).receipts
    gate.open.set()
    assert (await slow).receipts


async def test_a_caller_that_leaves_does_not_cancel_its_turn(run_app):
    gate = Gate()
    chat = await customer(await run_app(app.but(interpreter=gate)), "381")
    leaving = asyncio.create_task(chat.send("kept", key="k"))
    await gate.entered.wait()
    leaving.cancel()
    gate.open.set()
    assert (await chat.send(acts=noting("next"))).receipts[0].revision == 3


async def test_a_second_live_host_waits_for_the_turn_instead_of_running_it_again(run_app, sql):
    gate = Gate()
    chat = await customer(await run_app(app.but(interpreter=gate), lease_seconds=600), "381")
    twin = await customer(await run_app(app))
    first = asyncio.create_task(chat.send("note once", key="k"))
    await gate.entered.wait()
    second = asyncio.create_task(twin.send("note once", key="k"))
    await asyncio.wait([second], timeout=0.3)
    gate.open.set()
    assert await first == await second
    assert sql("SELECT attempt FROM turnledger.turns") == [(1,)]


async def test_a_host_at_its_limit_answers_busy(run_app):
    gate = Gate()
    client = await run_app(app.but(interpreter=gate), host_turns=1)
    other = await customer(client, "381", key="phone")
    held = asyncio.create_task((await customer(client)).send("held"))
    await gate.entered.wait()
    with pytest.raises(Busy):
        await other.send(acts=noting("x"))
    gate.open.set()
    await held
    assert (await other.send(acts=noting("x"))).receipts


async def test_a_host_that_is_far_behind_refuses_the_rest_and_stores_nothing_of_them(run_app, sql):
    client = await run_app(app, host_backlog=3)
    chats = [await customer(client, str(n), key=str(n)) for n in range(8)]
    sent = [chat.send(acts=[Act("order.note", str(n), {"text": "x"})]) for n, chat in enumerate(chats)]
    results = await asyncio.gather(*sent, return_exceptions=True)
    assert [isinstance(result, Busy) for result in results] == [False] * 3 + [True] * 5
    assert sql("SELECT count(*) FROM turnledger.turns") == [(3,)]


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"database_url": "postgresql://someone:hunter2@127.0.0.1:9/db"}, Unavailable),
        ({"database_url": "hunter2"}, SetupError),
        ({"hosts": 0}, SetupError),
        ({"databse_url": "hunter2"}, SetupError),
    ],
)
async def test_a_bad_setting_or_an_unreachable_database_is_a_typed_error_with_no_password(settings, error):
    with pytest.raises(error) as caught:
        async with start(app, **settings):
            pass
    assert "hunter2" not in str(caught.value)
