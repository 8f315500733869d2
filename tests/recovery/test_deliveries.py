import asyncio
from typing import Annotated

import pytest

from tests.recovery.parcels import (
    ACCOUNT,
    Logged,
    Parcel,
    Remote,
    app,
    logged,
    parcels,
    running,
    shipping,
    statuses,
    told,
    until,
)
from turnledger import (
    Act,
    App,
    Completed,
    Conflict,
    Directory,
    Facts,
    InvalidInput,
    LimitExceeded,
    NotFound,
    OutboxDispatcher,
    Unknown,
    Workflow,
)
from turnledger.actors.outbox_requests import Webhook

OPERATOR = {"account": ACCOUNT, "operator": "olga"}


@pytest.fixture
async def client(run_app):
    return await run_app(app)


def scan(client, place, key=None, **changes):
    given = {"operation": "parcel.scanned", "case": "p1", "arguments": {"place": place}, "account": ACCOUNT}
    return client.deliver(source="post", key=key or place, **given | changes)


async def answer(client, code, key, **changes):
    [send] = await client.sends(account=ACCOUNT)
    given = {"source": "post", "arguments": {"code": code, "event_id": key}} | changes
    return await client.deliver(account=ACCOUNT, key=key, send=send.id, **given)


def dispatch(client, remote):
    return OutboxDispatcher(client, {"post": remote}).run_once()


async def test_a_webhook_enters_once_however_many_deployments_get_it_at_once(client, run_app):
    chat, other = await shipping(client), await run_app(app, hosts=2)
    results = await asyncio.gather(*(scan(one, "Rome") for one in (client, other) * 4))
    assert {(result.status, result.conversation) for result in results} == {("applied", chat.id)}
    assert await told(chat) == ["Rome"]
    with pytest.raises(Conflict) as refusal:
        await scan(client, "Oslo", key="Rome")
    assert refusal.value.code == "idempotency_mismatch"


async def test_an_answer_enters_once_when_a_webhook_repeats_the_senders(client):
    chat = await shipping(client)
    await dispatch(client, Remote())
    assert (await answer(client, "A1", "first")).status == "duplicate"
    differs = await answer(client, "B2", "second")
    assert (differs.status, differs.code) == ("refused", "already_answered")
    assert await told(chat) == ["shipped A1"]
    await client.settle_delivery(differs.id, "retry", **OPERATOR)
    assert await told(chat) == ["shipped A1", "shipped B2"]


@pytest.mark.parametrize("verdict", [Completed({"code": "A1"}), Unknown()])
async def test_a_webhook_that_overtakes_the_sender_has_the_last_word(client, verdict):
    chat, remote = await shipping(client), Remote(verdict, gate=asyncio.Event())
    sending = asyncio.create_task(dispatch(client, remote))
    await until(lambda: len(remote.got), 1)
    await answer(client, "A1", "early")
    remote.gate.set()
    await sending
    assert (await statuses(client), await told(chat)) == (["completed"], ["shipped A1"])


async def test_a_webhook_can_report_that_an_unknown_send_failed(client):
    chat = await shipping(client)
    await dispatch(client, Remote(Unknown()))
    await answer(client, "", "k", operation="parcel.lost", arguments={"reason": "at sea"})
    assert (await statuses(client), await told(chat)) == (["failed"], ["outcome_unknown", "lost at sea"])


async def test_a_refused_answer_is_shown_to_the_operator_only_and_a_good_one_still_enters(client):
    chat = await shipping(client)
    await dispatch(client, Remote(Completed({"code": "bad"})))
    [refused] = await client.deliveries(account=ACCOUNT, status="refused")
    assert (refused.reason, await told(chat)) == ("That is no tracking code.", [])
    assert await client.deliveries(account="other") == []
    await answer(client, "A1", "again")
    assert await told(chat) == ["shipped A1"]


async def test_a_webhook_that_could_never_run_is_refused_and_stores_nothing(client):
    await shipping(client)
    for error, changes in [
        (InvalidInput, {"operation": "parcel.note", "arguments": {"text": "a user's operation"}}),
        (InvalidInput, {"operation": "parcel._create", "arguments": {"state": {}}}),
        (InvalidInput, {"arguments": {}}),
        (InvalidInput, {"arguments": {"place": "Rome", "typo": 1}}),
        (InvalidInput, {"arguments": ["Rome"]}),
        (InvalidInput, {"case": None}),
        (InvalidInput, {"case": "p\0"}),
        (LimitExceeded, {"arguments": {"place": "x" * 1_000_001}}),
        (NotFound, {"case": "p2"}),
        (NotFound, {"account": "other"}),
        (NotFound, {"send": "no such id"}),
    ]:
        with pytest.raises(error):
            await scan(client, "Rome", **changes)
    with pytest.raises(NotFound):
        await answer(client, "A1", "k", source="courier")
    with pytest.raises(InvalidInput, match="another case"):
        await answer(client, "A1", "k", case="p2")
    assert (await client.deliveries(account=ACCOUNT), await statuses(client)) == ([], ["pending"])


async def test_text_that_the_database_cannot_hold_is_replaced(client):
    chat = await shipping(client)
    await scan(client, "a\0b\ud800", key="k")
    assert await told(chat) == ["a\ufffdb\ufffd"]


async def test_a_stored_webhook_whose_caller_died_is_finished_by_a_dispatcher_in_order(client):
    chat = await shipping(client)
    for place in "abcde":
        webhook = Webhook(ACCOUNT, "post", place, None, "parcel.scanned", "p1", {"place": place})
        await client.outbox.call(ACCOUNT, None, "receive", webhook)
    async with running(*(OutboxDispatcher(client, {}, poll_seconds=0.02) for _ in range(2))):
        await until(lambda: told(chat), list("abcde"))


@pytest.mark.parametrize(("action", "ending"), [("retry", ["nowhere", "Rome"]), ("discard", ["Rome"])])
async def test_a_stuck_delivery_holds_only_its_own_case_until_an_operator_acts(client, action, ending):
    chat, other = await shipping(client), await shipping(client, "p2")
    stuck, behind = await scan(client, "nowhere"), await scan(client, "Rome")
    await scan(client, "Oslo", case="p2")
    assert (stuck.status, stuck.code, stuck.failures, behind.status) == (
        "pending",
        "command_failed",
        1,
        "pending",
    )
    assert (await told(chat), await told(other)) == ([], ["Oslo"])
    await chat.send(acts=[Act("parcel.note", "p1", {"text": "mended"})])
    await client.settle_delivery(stuck.id, action, **OPERATOR)
    await dispatch(client, Remote(Completed({"code": "bad"})))
    assert await told(chat) == ending
    with pytest.raises(Conflict):
        await client.settle_delivery(behind.id, action, **OPERATOR)


async def test_a_try_that_loses_a_race_is_made_again_and_leaves_no_trace_in_the_conversation(run_app):
    boxes, rivals = Workflow("parcel", Parcel), []
    boxes.operations += [operation for operation in parcels.operations if operation.name != "scanned"]

    async def rival_writes(parcel: Parcel) -> int:
        if rivals:
            await rivals.pop().send(acts=[Act("parcel.note", "p1", {"text": "rival"})])
        return 0

    @boxes.operation(via="outside")
    def scanned(parcel: Parcel, place: str, _slow: Annotated[int, Facts(rival_writes)]) -> Logged:
        return logged(parcel, place)

    client = await run_app(App(boxes))
    chat = await shipping(client)
    rivals += [await client.conversation(account=ACCOUNT, user="ada")] * 2
    delivery = await scan(client, "Rome")
    assert (delivery.status, delivery.tries, await told(chat)) == ("applied", 3, ["Rome"])
    assert (await client.load_case(boxes, "p1", account=ACCOUNT)).state.log == [
        "sent",
        "rival",
        "rival",
        "Rome",
    ]


async def test_a_sends_webhook_goes_to_its_conversation_in_the_time_zone_of_its_command(client):
    chat = await shipping(client, timezone="Asia/Tokyo")
    later = await client.conversation(account=ACCOUNT, user="ada")
    await later.send(acts=[Act("parcel.note", "p1", {"text": "hello"})], timezone="Europe/Rome")
    await scan(client, "clock", key="case")
    await answer(client, "", "send", operation="parcel.scanned", arguments={"place": "clock"})
    assert (await told(chat), await told(later)) == (["Asia/Tokyo"], ["Europe/Rome"])
    assert await statuses(client) == ["pending"]


async def test_a_user_who_may_no_longer_address_the_case_is_not_told(run_app):
    staff = {"sam"}

    class Staff(Directory):
        async def allows(self, caller, case):
            return caller.user in {case.owner, *staff}

    client = await run_app(app.but(directory=Staff()))
    await shipping(client)
    sam = await client.conversation(account=ACCOUNT, user="sam")
    await sam.send(acts=[Act("parcel.note", "p1", {"text": "hello"})])
    await scan(client, "Rome")
    staff.clear()
    await scan(client, "Oslo")
    updates = await client.conversation(account=ACCOUNT, user="ada", key="updates")
    assert (await told(sam), await told(updates)) == (["Rome"], ["Oslo"])


async def test_an_answer_still_reaches_its_case_when_the_conversation_is_gone(client, sql):
    await shipping(client)
    sql("UPDATE turnledger.conversations SET erased_at = now()")
    await dispatch(client, Remote())
    assert await told(await client.conversation(account=ACCOUNT, user="ada", key="updates")) == ["shipped A1"]


async def test_a_case_with_no_owner_takes_webhooks(client):
    await client.create_case(parcels, "p1", Parcel(), account=ACCOUNT)
    await scan(client, "Rome")
    case = await client.load_case(parcels, "p1", account=ACCOUNT)
    assert (case.state.log, case.owner) == (["Rome"], None)


async def test_a_follower_gets_the_webhooks_turn_and_can_click_its_card(client):
    chat = await shipping(client)
    following = asyncio.ensure_future(anext(chat.follow(after=(await chat.turns())[-1].cursor)))
    await scan(client, "customs")
    reply = (await following).reply
    assert [receipt.text for receipt in reply.receipts] == ["in customs"]
    assert [receipt.text for receipt in (await chat.click(reply.card, "confirm")).receipts] == ["duty paid"]
