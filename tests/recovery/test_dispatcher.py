import asyncio
from uuid import uuid4

import psycopg
import pytest

from tests.recovery.parcels import ACCOUNT, AT_ONCE, Remote, app, running, shipping, statuses, told, until
from turnledger import (
    Completed,
    Conflict,
    InvalidInput,
    NotFound,
    OutboxDispatcher,
    Permanent,
    Retryable,
    SetupError,
    Unavailable,
    Unknown,
)
from turnledger.journal.outbox import Claim

OPERATOR = {"account": ACCOUNT, "operator": "olga"}


@pytest.fixture
async def client(run_app):
    return await run_app(app)


def dispatcher(client, remote, **options):
    return OutboxDispatcher(client, {"post": remote}, **{"poll_seconds": 0.02, "backoff": AT_ONCE} | options)


def claim(worker="gone", *, deduplicates=False, seconds=0):
    """With no seconds, the claim of a dispatcher that died at once."""
    return Claim(str(uuid4()), worker, "post", deduplicates, 16, seconds)


async def test_a_send_leaves_once_under_its_key_and_its_answer_is_told(client):
    chat, remote = await shipping(client), Remote()
    [send] = await client.sends(account=ACCOUNT)
    assert (send.status, await told(chat)) == ("pending", [])
    done = await dispatcher(client, remote).run_once()
    await dispatcher(client, remote).run_once()
    assert [(m.key, m.payload, m.case.id) for m in remote.got] == [(send.id, {"copy": 0}, "p1")]
    assert (done.attempts, done.delivered) == (1, 1)
    assert (await statuses(client), await told(chat)) == (["completed"], ["shipped A1"])


async def test_a_send_reads_as_carried_out_only_if_no_answer_is_still_to_come(client):
    waits, ends = await shipping(client), await shipping(client, "p2", answers=False)
    await dispatcher(client, Remote(Completed({"ok": True}))).run_once()
    [waiting], [ended] = [(await chat.turns())[-1].reply.receipts for chat in (waits, ends)]
    assert waiting.event == ended.event == "send_completed"
    assert "carried out" in ended.text and "carried out" not in waiting.text


async def test_a_permanent_refusal_fails_the_send_and_runs_its_failure_operation(client):
    chat, remote = await shipping(client), Remote(Permanent("no such street"))
    await dispatcher(client, remote).run_once()
    assert (await statuses(client), len(remote.got)) == (["failed"], 1)
    assert await told(chat) == ["send_failed", "lost no such street"]


async def test_retries_wait_1_4_16_and_60_seconds_and_the_fifth_failure_is_final(client, sql):
    chat, remote, waits = await shipping(client), Remote(Retryable()), []
    patient = OutboxDispatcher(client, {"post": remote})
    for _ in range(4):
        [(before,)] = sql("SELECT now()")
        await patient.run_once()
        [(due, after)] = sql("SELECT due_at, now() FROM turnledger.outbox")
        waits.append(((due - after).total_seconds(), (due - before).total_seconds()))
        assert await told(chat) == []
        sql("UPDATE turnledger.outbox SET due_at = now()")
    await patient.run_once()
    assert all(least <= wait <= most for wait, (least, most) in zip((1, 4, 16, 60), waits, strict=True))
    assert (len({m.key for m in remote.got}), len({m.attempt for m in remote.got})) == (1, 5)
    assert await told(chat) == ["send_failed", "lost attempts_exhausted"]


async def test_a_send_does_not_leave_before_its_backoff_ends(client):
    await shipping(client)
    remote = Remote(Retryable())
    for _ in range(2):
        await dispatcher(client, remote, backoff=[600]).run_once()
    assert (len(remote.got), await statuses(client)) == (1, ["pending"])


@pytest.mark.parametrize(
    "verdict", [Unknown(), RuntimeError("secret"), "no verdict", Completed({"a": object()})]
)
async def test_any_doubt_is_an_unknown_outcome_and_is_never_retried(client, verdict):
    chat, remote = await shipping(client), Remote(verdict, deduplicates=True)
    for _ in range(2):
        await dispatcher(client, remote).run_once()
    [send] = await client.sends(account=ACCOUNT)
    assert (send.status, len(remote.got), await told(chat)) == ("outcome_unknown", 1, ["outcome_unknown"])
    assert "secret" not in send.reason


async def test_a_claim_takes_the_oldest_16_and_no_two_workers_share_a_row(client):
    await shipping(client, copies=40)
    oldest = [send.id for send in await client.sends(account=ACCOUNT)]
    first = await client.outbox.claim(asked := claim("a", seconds=60))
    assert [(s.id, s.worker, s.attempts) for s in first] == [(id, "a", 1) for id in oldest[:16]]
    assert all(send.claimed_at for send in first)
    assert await client.outbox.claim(asked) == first
    rest = await asyncio.gather(*(client.outbox.claim(claim(name, seconds=60)) for name in "bcd"))
    assert sorted(send.id for sends in rest for send in sends) == sorted(oldest[16:])


async def test_a_send_that_outlasts_three_leases_goes_out_once_with_two_dispatchers(client, run_app, sql):
    chat, remote = await shipping(client), Remote(gate=asyncio.Event(), deduplicates=True)
    other = await run_app(app)
    async with running(*(dispatcher(one, remote, lease_seconds=1.5) for one in (client, other))):
        outlasted = "SELECT now() > claimed_at + interval '4.5 seconds' FROM turnledger.outbox"
        await until(lambda: sql(outlasted), [(True,)])
        remote.gate.set()
        await until(lambda: told(chat), ["shipped A1"])
    assert len(remote.got) == 1


async def test_an_expired_lease_is_an_unknown_outcome_that_its_old_holder_cannot_settle(client):
    chat, remote = await shipping(client), Remote()
    [lost] = await client.outbox.claim(claim())
    await dispatcher(client, remote).run_once()
    assert not await client.outbox.settle(lost, Permanent(), AT_ONCE)
    assert (remote.got, await statuses(client)) == ([], ["outcome_unknown"])
    assert not await client.outbox.settle(lost, Completed({"code": "late"}), AT_ONCE)
    await dispatcher(client, remote).run_once()
    assert (await statuses(client), await told(chat)) == (["completed"], ["outcome_unknown", "shipped late"])


async def test_an_expired_lease_is_sent_again_if_the_remote_deduplicates(client):
    chat, remote = await shipping(client), Remote(deduplicates=True)
    [lost] = await client.outbox.claim(claim(deduplicates=True))
    await dispatcher(client, remote).run_once()
    assert ([m.key for m in remote.got], await told(chat)) == ([lost.id], ["shipped A1"])


async def test_exhausted_retries_prove_no_failure_after_an_attempt_that_may_have_arrived(client):
    chat = await shipping(client)
    await client.outbox.claim(claim(deduplicates=True))
    async with running(dispatcher(client, Remote(Retryable(), deduplicates=True))):
        await until(lambda: told(chat), ["outcome_unknown"])


async def test_a_slow_destination_does_not_hold_up_the_others(client):
    await shipping(client, copies=20, answers=False)
    slow = Remote(gate=asyncio.Event())
    async with running(OutboxDispatcher(client, {"post": slow, "courier": Remote()}, poll_seconds=0.02)):
        await until(lambda: len(slow.got), 16)
        chat = await shipping(client, "p2", to="courier")
        await until(lambda: told(chat), ["shipped A1"])
        assert len(slow.got) == 16
        slow.gate.set()


async def test_a_send_waits_for_a_dispatcher_that_knows_its_destination(client):
    await shipping(client, to="courier")
    await dispatcher(client, Remote()).run_once()
    assert await statuses(client) == ["pending"]


async def test_a_dispatcher_that_is_set_up_wrongly_says_what_it_needs(client):
    for given, options, hint in [
        ((client,), {}, "app.options.senders"),
        ((client, [Remote()]), {}, "a sender for each destination"),
        ((client, {"courier": object()}), {}, "courier"),
        ((client, {"courier": Remote}), {}, "must be an object"),
        ((app, {}), {}, "not App"),
        ((client, {}), {"poll_seconds": "1"}, "numbers of seconds"),
        ((client, {}), {"backoff": 4}, "backoff lists"),
    ]:
        with pytest.raises(SetupError, match=hint):
            OutboxDispatcher(*given, **options)


async def test_an_erased_send_never_leaves(client, sql):
    await shipping(client, answers=False)
    sql("UPDATE turnledger.outbox SET payload = NULL")
    await dispatcher(client, remote := Remote()).run_once()
    assert (remote.got, await statuses(client)) == ([], ["failed"])


async def test_every_lost_answer_from_a_host_is_asked_again_with_one_effect(client, monkeypatch):
    chat, remote, call, seen = await shipping(client), Remote(), client.outbox.call, set()

    async def loses_first_answers(account, case, method, *args):
        answer = await call(account, case, method, *args)
        if method not in seen:
            seen.add(method)
            raise Unavailable("The answer was lost.")
        return answer

    monkeypatch.setattr(client.outbox, "call", loses_first_answers)
    async with running(dispatcher(client, remote, lease_seconds=1)):
        await until(lambda: told(chat), ["shipped A1"])
    assert len(remote.got) == 1 and {"claim", "settle", "claim_deliveries", "next_try"} <= seen


async def test_a_verdict_is_kept_while_the_database_is_away(client, sql, postgres_url):
    chat, remote = await shipping(client), Remote(gate=asyncio.Event())
    [(name, mine)] = sql("SELECT current_database(), pg_backend_pid()")
    with psycopg.connect(postgres_url, autocommit=True) as server:
        async with running(dispatcher(client, remote)):
            await until(lambda: len(remote.got), 1)
            server.execute(f'ALTER DATABASE "{name}" ALLOW_CONNECTIONS false')
            others = "FROM pg_stat_activity WHERE datname = %s AND pid <> %s"
            server.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}", [name, mine])
            remote.gate.set()
            with pytest.raises(Unavailable):
                await statuses(client)
            server.execute(f'ALTER DATABASE "{name}" ALLOW_CONNECTIONS true')
            await until(lambda: sql("SELECT status FROM turnledger.inbox"), [("applied",)])
    assert (len(remote.got), await told(chat)) == (1, ["shipped A1"])


async def test_the_fault_points_see_a_pending_row_and_then_a_sent_one(run_app, sql):
    seen, remote = [], Remote()

    def faults(point):
        if "outbox" in point:
            seen.append((point, *sql("SELECT status FROM turnledger.outbox")[0], len(remote.got)))

    await shipping(client := await run_app(app.but(faults=faults)))
    await dispatcher(client, remote).run_once()
    assert seen == [("before_outbox_dispatch", "pending", 0), ("after_outbox_dispatch", "dispatching", 1)]


@pytest.mark.parametrize(
    ("found", "attempts", "ending"),
    [
        (Completed({"code": "B2"}), 1, ["shipped B2"]),
        (Permanent("gone"), 1, ["send_failed", "lost gone"]),
        (Retryable(), 2, ["shipped A1"]),
        (Unknown(), 1, []),
    ],
)
async def test_a_look_up_settles_an_unknown_outcome_and_touches_no_other(client, found, attempts, ending):
    chat, remote, finder = await shipping(client), Remote(Unknown(), Completed({"code": "A1"})), Remote(found)
    remote.look_up = finder.send
    for _ in range(3):
        await dispatcher(client, remote).run_once()
    assert (len(remote.got), await told(chat)) == (attempts, ["outcome_unknown", *ending])
    assert finder.got[0] == remote.got[0]
    assert not ending or len(finder.got) == 1


@pytest.mark.parametrize(
    ("outcome", "given", "ending"),
    [
        ("completed", {"answer": {"code": "C3"}}, ["shipped C3"]),
        ("failed", {"reason": "asked by phone"}, ["send_failed", "lost asked by phone"]),
        ("resend", {}, ["shipped A1"]),
    ],
)
async def test_an_operator_settles_an_unknown_outcome_once(client, outcome, given, ending):
    chat, remote = await shipping(client), Remote(Unknown(), Completed({"code": "A1"}))
    [send] = await client.sends(account=ACCOUNT)
    with pytest.raises(Conflict, match="pending"):
        await client.settle_send(send.id, outcome, **OPERATOR, **given)
    await dispatcher(client, remote).run_once()
    with pytest.raises(NotFound):
        await client.settle_send(send.id, outcome, account="other", operator="olga")
    with pytest.raises(InvalidInput):
        await client.settle_send(send.id, "completed", **OPERATOR, answer={"code": []})
    for _ in range(2):
        assert (await client.settle_send(send.id, outcome, **OPERATOR, **given)).settled_by == "olga"
    with pytest.raises(Conflict):
        await client.settle_send(send.id, "failed" if outcome == "completed" else "completed", **OPERATOR)
    await dispatcher(client, remote).run_once()
    assert await told(chat) == ["outcome_unknown", *ending]


async def test_sends_are_listed_in_pages_and_only_to_their_account(client):
    await shipping(client, copies=5)
    first = await client.sends(account=ACCOUNT, limit=3)
    rest = await client.sends(account=ACCOUNT, after=first[-1].id)
    assert [send.payload["copy"] for send in (*first, *rest)] == [0, 1, 2, 3, 4]
    assert await client.sends(account="other") == await client.sends(account=ACCOUNT, status="failed") == []
    with pytest.raises(InvalidInput, match="outcome_unknown"):
        await client.sends(account=ACCOUNT, status="unknown")
