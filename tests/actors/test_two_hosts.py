"""The actors' guarantees on two real Ray hosts, in both placements."""

import asyncio
import dataclasses
from itertools import count

import psycopg
import pytest

from tests.shop import Order, app, codes, customer, noting, orders
from turnledger import Act, Busy, NotFound, start
from turnledger.actors.ray_session import ray_session
from turnledger.journal.scratch import scratch_database

_accounts = count()


@pytest.fixture(scope="module")
def url(postgres_url):
    with scratch_database(postgres_url) as url, ray_session(None):
        yield url


@pytest.fixture(scope="module", params=["shared", "dedicated"])
def placement(request):
    return request.param


@pytest.fixture(scope="module")
async def client(url, placement):
    async with start(app, database_url=url, hosts=2, placement=placement, resend_seconds=120) as client:
        yield client


@pytest.fixture
def crowd(placement):
    """How many conversations compete. A dedicated one costs a process."""
    return {"shared": 20, "dedicated": 3}[placement]


@pytest.fixture
def account():
    return f"shop-{next(_accounts)}"


async def notes(client, account, case="381"):
    return (await client.load_case(orders, case, account=account)).state.notes


async def test_thirty_messages_sent_at_once_all_land_in_order(client, account):
    chat = await customer(client, "381", account=account)
    texts = [f"{n}{'x' * (500 * (n % 2))}" for n in range(30)]
    replies = await asyncio.gather(*(chat.send(f"note {text}") for text in texts))
    assert [reply.receipts[0].revision for reply in replies] == list(range(2, 32))
    assert await notes(client, account) == texts
    assert [turn.reply for turn in await chat.turns()] == replies


async def test_conversations_racing_on_one_case_lose_no_write_and_each_loser_is_told(
    client, account, url, placement, crowd
):
    chats = [await customer(client, "381", account=account, key=str(n)) for n in range(crowd)]
    winners, losers = [], []
    # Processes that start at different times may not meet in the first rounds.
    for round in range(100):
        texts = [f"{round} {chat.id}" for chat in chats]
        replies = await asyncio.gather(*(c.send(acts=noting(t)) for c, t in zip(chats, texts, strict=True)))
        assert any(reply.receipts for reply in replies)
        winners += [text for text, reply in zip(texts, replies, strict=True) if reply.receipts]
        if losers := [reply for reply in replies if not reply.receipts]:
            break
    assert sorted(await notes(client, account)) == sorted(winners)
    assert {tuple(codes(reply)) for reply in losers} == {("revision_conflict",)}
    with psycopg.connect(url) as connection:
        owners = "SELECT count(DISTINCT owner) FROM turnledger.turns WHERE conversation_id::text = ANY (%s)"
        [processes] = connection.execute(owners, [[chat.id for chat in chats]]).fetchone()
    assert processes == {"shared": 2, "dedicated": crowd}[placement]


async def test_a_turn_resent_ten_times_at_once_has_one_effect_and_equal_replies(client, account):
    chat = await customer(client, "381", account=account)
    # Each handle orders its own sends, so these ten really do reach the host together.
    twins = [
        dataclasses.replace(chat, link=type(chat.link)(chat.link.router, client.limits)) for _ in range(10)
    ]
    first, *others = await asyncio.gather(*(twin.send("note once", key="k") for twin in twins))
    assert len(first.receipts) == 1
    assert others == [first] * 9
    assert await notes(client, account) == ["once"]


async def test_ids_that_join_to_the_same_text_never_meet(client, account, placement):
    for glue in [":", "/", ".", "\x1f", '","'] if placement == "shared" else [":"]:
        pairs = [(f"{account}{glue}b", "c"), (account, f"b{glue}c")]
        chats = [await customer(client, rest, account=first, user=rest, key="k") for first, rest in pairs]
        for chat, (_, case) in zip(chats, pairs, strict=True):
            await chat.send(acts=noting(case, case), key="k")
        assert [await notes(client, *pair) for pair in pairs] == [["c"], [f"b{glue}c"]]
        assert chats[0].id != chats[1].id


@pytest.mark.parametrize("stranger", [{"account": "elsewhere"}, {"user": "bob"}])
async def test_another_account_or_user_gets_not_found(client, account, stranger):
    chat = await customer(client, "381", account=account)
    card = (await chat.send("cancel my order")).card
    who = {"account": account, "user": "ada"} | stranger
    errors = []
    for conversation in (chat.id, "00000000-0000-4000-8000-000000000000", "no id at all"):
        for attempt in (
            lambda id: client.conversation(**who, id=id),
            lambda id: client.chat(**who, id=id).send("note mine"),
            lambda id: client.chat(**who, id=id).turns(),
        ):
            with pytest.raises(NotFound) as caught:
                await attempt(conversation)
            errors.append((caught.value.code, str(caught.value)))
    assert set(errors) == {("not_found", "There is no such conversation.")}
    own = await client.conversation(**who, key="own")
    assert codes(await own.click(card, "confirm")) == ["not_found"]
    assert (await own.send(acts=noting("x"))).blocks == (await own.send(acts=noting("x", "999"))).blocks
    assert (await client.load_case(orders, "381", account=account)).state == Order()


async def test_crossing_writes_on_two_cases_commit_both_or_neither(client, account, crowd):
    chats = [await customer(client, "a", "b", account=account, key=str(n)) for n in range(min(crowd, 8))]

    async def write(number, chat):
        first, second = "ab" if number % 2 else "ba"
        act = Act("order.note_both", first, {"other_id": second, "text": str(number)})
        while not (await chat.send(acts=[act])).receipts:
            pass

    await asyncio.gather(*(write(*pair) for pair in enumerate(chats)))
    assert await notes(client, account, "a") == await notes(client, account, "b")
    assert sorted(await notes(client, account, "a")) == [str(n) for n in range(len(chats))]


async def test_a_full_mailbox_answers_busy_and_loses_nothing_that_it_took(client, account):
    chat = await customer(client, "381", account=account)
    results = await asyncio.gather(*(chat.send(f"note {n}") for n in range(40)), return_exceptions=True)
    assert [isinstance(result, Busy) for result in results] == [False] * 33 + [True] * 7
    assert await notes(client, account) == [str(n) for n in range(33)]
