"""The rules of the store, each against the writer and the reader themselves."""

import asyncio
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from tests.shop import app, noting
from turnledger import Act, Conflict, NotFound, Reply, Understanding
from turnledger.domain.batch import Batch, Bundle, Lease, run_batch
from turnledger.domain.cases import Snapshot
from turnledger.domain.commands import Command, Effect
from turnledger.domain.errors import Defect, Fenced, TurnledgerError
from turnledger.domain.plan import Ending, Memory, Plan
from turnledger.domain.policy import Origin
from turnledger.domain.reduce import reduce
from turnledger.domain.scene import Scene
from turnledger.domain.turns import Click, Turn, TurnInput, turn_id
from turnledger.domain.values import Caller, CaseKey, derive_id
from turnledger.journal.migrate import migrate
from turnledger.journal.store import Store, StoredWorld
from turnledger.journal.turn_steps import (
    Accepted,
    Admission,
    Answered,
    Arrival,
    Blocked,
    Delivering,
    Opening,
    Raising,
)
from turnledger.journal.writer import Writer

ADA = Caller("shop", "ada")
ORDER = CaseKey("order", "381")
CANCEL = [Act("order.cancel", "381")]


class Steps:
    """Takes a turn through its durable steps one by one."""

    def __init__(self, url):
        self.url = url
        self.store, self.writer = Store(url, app.workflows), Writer(url, app.workflows)

    async def create(self, case=ORDER, caller=ADA, notes=()):
        operation = app.operations["order._create"]
        command = Command(
            id=derive_id("create", caller.account, *case),
            operation=operation.key,
            case=case,
            policy=operation.policy,
            user=caller.user,
            now=datetime.now(UTC),
            origin=Origin(kind="internal_policy"),
            arguments={"state": {"notes": list(notes)}},
        )
        batch = Batch(caller.account, [command], {case: Snapshot(case)}, owner=caller.user)
        return await self.writer.commit(run_batch(app, batch))

    async def open(self, key="web", caller=ADA, metadata="{}"):
        return (await self.writer.open_conversation(Opening(caller, key, metadata)))[0]

    def arrival(self, conversation, key, caller=ADA, **parts):
        given = TurnInput(**(parts or {"text": "hello"}))
        turn = Turn(turn_id(conversation, key), conversation, caller, given, datetime.now(UTC))
        return Arrival(turn, given.stored(), [])

    async def plan(self, key, conversation="web", caller=ADA, **parts):
        arrival = self.arrival(await self.open(conversation, caller), key, caller, **parts)
        turn, accepted = arrival.turn, await self.writer.accept(arrival)
        scene = Scene(app, turn, StoredWorld(self.store, turn), accepted.memory, accepted.cards)
        plan, commands = await reduce(scene, Understanding(acts=turn.input.acts))
        return Planned(self, scene, plan, commands)

    async def card(self, key, conversation="web"):
        planned = await self.plan(key, conversation, acts=CANCEL)
        await planned.admit()
        [card] = await planned.raise_cards()
        await planned.deliver()
        return card

    async def status(self, card):
        return (await self.store.read(lambda reader: reader.card("shop", card.id))).status

    async def case(self, case=ORDER, account="shop"):
        return (await self.store.cases(account, [case]))[0]


class Planned:
    def __init__(self, steps, scene, plan, commands):
        self.writer, self.scene, self.plan, self.commands = steps.writer, scene, plan, commands
        self.turn = scene.turn
        self.lease = Lease(scene.turn.id, 1)

    def admit(self):
        return self.writer.admit(Admission(self.lease, self.turn.caller.account, self.plan, self.commands))

    def bundle(self):
        seen = {case: self.scene.snapshots[case] for command in self.commands for case in command.cases}
        status = self.plan.click and self.plan.click.status
        batch = Batch(
            self.turn.caller.account, self.commands, seen, self.lease, self.turn.conversation, status
        )
        return run_batch(app, batch)

    def commit(self):
        return self.writer.commit(self.bundle())

    def raise_cards(self):
        return self.writer.raise_cards(Raising(self.lease, self.turn, self.plan.cards))

    def deliver(self, failure=None, reply=None):
        reply = reply or Reply(turn_id=self.turn.id, blocks=())
        return self.writer.deliver(
            Delivering(self.lease, reply, Memory(), Ending(failure=failure), self.plan)
        )

    async def run(self):
        await self.admit()
        await self.commit()
        await self.deliver()


@pytest.fixture
async def steps(database_url, sql):
    migrate(database_url, app.workflows.values())
    steps = Steps(database_url)
    sql("INSERT INTO turnledger.hosts VALUES (%s, 'test', now(), now(), 'infinity')", steps.writer.owner)
    await steps.create()
    yield steps
    await steps.store.close()
    await steps.writer.close()


def everything(sql):
    tables = ["cases", "commands", "events", "cards", "outbox", "turns"]
    found = [sql(f"SELECT t::text FROM turnledger.{table} t ORDER BY 1") for table in tables]
    return [*found, sql("SELECT t::text FROM order_snapshots t ORDER BY 1")]


async def test_another_accounts_rows_read_as_not_found(steps):
    card = await steps.card("1")
    planned = await steps.plan("2", acts=noting("x"))
    await planned.run()
    for read in (
        lambda reader: reader.card("other", card.id),
        lambda reader: reader.turn("other", planned.turn.id),
        lambda reader: reader.conversation("other", planned.turn.conversation, None),
        lambda reader: reader.conversation("shop", planned.turn.conversation, "bob"),
    ):
        with pytest.raises(NotFound):
            await steps.store.read(read)
    assert (await steps.case(account="other")).data is None
    assert await steps.store.events("other", planned.plan.commands) == []
    assert await steps.store.read(lambda reader: reader.commands("other", planned.plan.commands)) == []
    assert len(await steps.store.events("shop", planned.plan.commands)) == 1


@pytest.mark.parametrize("stranger", [Caller("other", "ada"), Caller("shop", "bob")])
async def test_a_stranger_cannot_add_a_turn(steps, sql, stranger):
    with pytest.raises(NotFound):
        await steps.writer.accept(steps.arrival(await steps.open(), "1", stranger))
    assert sql("SELECT count(*) FROM turnledger.turns") == [(0,)]


async def test_the_reader_cannot_write(steps):
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        await steps.store.read(lambda reader: reader.connection.execute("DELETE FROM turnledger.hosts"))


async def test_a_conversation_keeps_its_first_id_and_metadata_under_a_race(steps):
    rival = Writer(steps.url, app.workflows)
    openings = [
        writer.open_conversation(Opening(ADA, "key", f'{{"n": {n}}}'))
        for n, writer in enumerate([steps.writer, rival] * 5)
    ]
    first, *others = await asyncio.gather(*openings)
    await rival.close()
    assert all(other == first for other in others)
    assert first[1]["n"] in (0, 1)
    assert await steps.open(None) != await steps.open(None)


async def test_an_identical_resend_joins_then_replays_and_other_content_conflicts(steps):
    planned = await steps.plan("1", text="hello")
    conversation = planned.turn.conversation
    assert await steps.writer.accept(steps.arrival(conversation, "1")) == Blocked(planned.turn.id)
    stored = await planned.deliver()
    assert await steps.writer.accept(steps.arrival(conversation, "1")) == Answered(stored)
    with pytest.raises(Conflict) as caught:
        await steps.writer.accept(steps.arrival(conversation, "1", text="something else"))
    assert caught.value.code == "key_reused"


async def test_a_resend_with_its_arguments_in_another_order_is_the_same_turn(steps):
    planned = await steps.plan("1", acts=[Act("x.y", arguments={"a": 1, "b": 2})])
    stored = await planned.deliver()
    again = steps.arrival(planned.turn.conversation, "1", acts=[Act("x.y", arguments={"b": 2, "a": 1})])
    assert await steps.writer.accept(again) == Answered(stored)


async def test_a_conversation_has_one_unfinished_turn_under_a_race(steps):
    conversation, rival = await steps.open(), Writer(steps.url, app.workflows)
    found = await asyncio.gather(
        *(w.accept(steps.arrival(conversation, str(n))) for n, w in enumerate([steps.writer, rival] * 4))
    )
    await rival.close()
    assert sorted(type(one).__name__ for one in found) == [Accepted.__name__] + [Blocked.__name__] * 7


async def test_a_second_reply_changes_nothing_and_the_final_phase_sticks(steps, sql):
    planned = await steps.plan("1", acts=noting("x"))
    await planned.run()
    before = everything(sql)
    for late in (planned.deliver("turn_failed"), planned.deliver(), planned.admit(), planned.commit()):
        with pytest.raises(Fenced):
            await late
    assert await steps.writer.take_over(planned.turn.id) is None
    assert everything(sql) == before


async def test_a_reply_for_another_turn_is_an_identity_mismatch(steps):
    one, other = await steps.plan("1"), await steps.plan("1", "phone")
    with pytest.raises(Conflict) as caught:
        await one.deliver(reply=Reply(turn_id=other.turn.id, blocks=()))
    assert caught.value.code == "identity_mismatch"


async def test_a_reply_can_neither_deny_a_commit_nor_leave_commands_pending(steps):
    planned = await steps.plan("1", acts=noting("x"))
    await planned.admit()
    with pytest.raises(Fenced):
        await planned.deliver()
    await planned.commit()
    with pytest.raises(Fenced):
        await planned.deliver("revision_conflict")


async def test_recent_turns_load_oldest_first_in_pages(steps):
    for number in range(5):
        planned = await steps.plan(str(number), text=str(number))
        await planned.deliver()

    async def page(**where):
        now = datetime.now(UTC)
        turns = await steps.store.read(lambda r: r.turns(planned.turn.conversation, now, limit=2, **where))
        return [turn.input.text for turn in turns]

    assert (await page(), await page(before=4), await page(after=0)) == (["3", "4"], ["1", "2"], ["0", "1"])


async def test_unfinished_turns_are_listed_oldest_first_for_one_account_or_all(steps):
    first = await steps.plan("1", "a")
    second = await steps.plan("1", "b", Caller("other", "ada"))
    await (await steps.plan("1", "c")).deliver()
    third = await steps.plan("1", "d")

    async def listed(**where):
        soon = datetime.now(UTC) + timedelta(seconds=1)
        return [t.id for t in await steps.store.read(lambda r: r.unfinished_turns(soon, limit=9, **where))]

    assert await listed() == [first.turn.id, second.turn.id, third.turn.id]
    assert await listed(account="shop") == [first.turn.id, third.turn.id]


async def test_a_turn_is_taken_over_only_once_its_owners_heartbeat_has_expired(steps, sql):
    planned, rival = await steps.plan("1", acts=noting("x")), Writer(steps.url, app.workflows)
    await planned.admit()
    assert await rival.take_over(planned.turn.id) is None
    sql("UPDATE turnledger.hosts SET expires_at = now() - interval '1 second'")
    assert await rival.take_over(planned.turn.id) == Lease(planned.turn.id, 2)
    await rival.close()
    before = everything(sql)
    for late in (planned.commit(), planned.deliver("turn_failed"), planned.raise_cards(), planned.admit()):
        with pytest.raises(Fenced):
            await late
    assert everything(sql) == before


async def test_a_fenced_attempt_cannot_admit(steps, sql):
    planned = await steps.plan("1", acts=noting("x"))
    await steps.writer.take_over(planned.turn.id)
    with pytest.raises(Fenced):
        await planned.admit()
    assert sql("SELECT count(*) FROM turnledger.commands WHERE turn_id IS NOT NULL") == [(0,)]


async def test_an_identical_admission_succeeds_and_another_one_is_a_mismatch(steps, sql):
    planned = await steps.plan("1", acts=noting("x"))
    assert await planned.admit() is await planned.admit() is True
    before = everything(sql)
    with pytest.raises(Conflict) as caught:
        await steps.writer.admit(Admission(planned.lease, "shop", Plan(), []))
    assert (caught.value.code, everything(sql)) == ("idempotency_mismatch", before)


async def test_a_command_key_is_admitted_once(steps, sql):
    one, other = await steps.plan("1", acts=noting("x")), await steps.plan("1", "phone", acts=noting("y"))
    await one.admit()
    before = everything(sql)
    with pytest.raises(Conflict) as caught:
        await steps.writer.admit(Admission(other.lease, "shop", one.plan, one.commands))
    assert (caught.value.code, everything(sql)) == ("idempotency_mismatch", before)


async def test_a_command_without_a_turn_commits_once_under_a_race(steps, sql):
    case, rival = CaseKey("order", "new"), Steps(steps.url)
    results = await asyncio.gather(steps.create(case), rival.create(case))
    await rival.writer.close()
    assert sorted(result is None for result in results) == [False, True]
    with pytest.raises(Conflict) as caught:
        await steps.create(case, notes=["another state"])
    assert caught.value.code == "idempotency_mismatch"
    assert sql("SELECT revision, events FROM turnledger.cases WHERE id = 'new'") == [(1, 1)]


async def test_a_resent_commit_does_not_conflict_with_itself(steps):
    planned = await steps.plan("1", acts=noting("x"))
    await planned.admit()
    [written] = await planned.commit()
    assert await planned.commit() is None
    assert await steps.case() == written
    assert written.revision == 2


async def test_the_revision_is_checked_inside_the_write(steps, sql):
    loser = await steps.plan("1", acts=noting("late"))
    await loser.admit()
    sql("UPDATE turnledger.cases SET revision = revision + 1")
    before = everything(sql)
    with pytest.raises(Conflict):
        await loser.commit()
    assert everything(sql) == before


async def test_a_write_from_outside_is_never_overwritten(steps, sql):
    loser = await steps.plan("1", acts=noting("late"))
    await loser.admit()
    sql("""UPDATE order_snapshots SET state = '{"notes": ["by hand"]}'""")
    before = everything(sql)
    with pytest.raises(Conflict):
        await loser.commit()
    assert everything(sql) == before


async def test_of_two_bundles_on_one_case_in_one_group_the_second_conflicts(steps):
    one, other = await steps.plan("1", acts=noting("x")), await steps.plan("1", "phone", acts=noting("y"))
    await asyncio.gather(one.admit(), other.admit())
    won, lost = await asyncio.gather(one.commit(), other.commit(), return_exceptions=True)
    assert (won, type(lost)) == ([await steps.case()], Conflict)


@pytest.mark.parametrize(
    "table",
    ["order_snapshots", "turnledger.cases", "turnledger.outbox", "turnledger.events", "turnledger.cards"],
)
async def test_a_bundle_commits_whole_or_not_at_all(steps, sql, table):
    card = await steps.card("1")
    planned = await steps.plan("2", click=Click(card=card.id, option="confirm"))
    await planned.admit()
    sql(f"ALTER TABLE {table} ADD CONSTRAINT never CHECK (false) NOT VALID")
    before = everything(sql)
    with pytest.raises(Defect):
        await planned.commit()
    assert everything(sql) == before
    sql(f"ALTER TABLE {table} DROP CONSTRAINT never")
    await planned.commit()
    assert (await steps.status(card), sql("SELECT count(*) FROM turnledger.outbox")) == ("resolved", [(1,)])


async def test_one_bundles_error_does_not_fail_its_neighbours(steps, sql):
    cases = [CaseKey("order", str(n)) for n in range(6)]
    await asyncio.gather(*map(steps.create, cases))
    sql("ALTER TABLE order_snapshots ADD CHECK (state::text NOT LIKE '%bad%')")
    turns = [await steps.plan("1", c.id, acts=noting("bad" if c.id == "3" else "ok", c.id)) for c in cases]
    await asyncio.gather(*(turn.admit() for turn in turns))
    await asyncio.gather(*(turn.commit() for turn in turns), return_exceptions=True)
    assert [(await steps.case(case)).revision for case in cases] == [2, 2, 2, 1, 2, 2]


async def test_a_row_that_the_application_holds_locked_delays_only_its_own_case(steps, database_url):
    await steps.create(CaseKey("order", "free"))
    held, free = await steps.plan("1", acts=noting("x")), await steps.plan("1", "b", acts=noting("x", "free"))
    await asyncio.gather(held.admit(), free.admit())
    with psycopg.connect(database_url) as outsider:
        outsider.execute("SELECT FROM order_snapshots WHERE id = '381' FOR UPDATE")
        waiting = held.commit()
        assert await free.commit()
        assert not waiting.done()
    assert await waiting


async def test_a_command_with_no_event_is_refused(steps):
    planned = await steps.plan("1", acts=noting("x"))
    await planned.admit()
    whole = planned.bundle()
    with pytest.raises(TurnledgerError, match="must have an event"):
        await steps.writer.commit(Bundle(whole.batch, [Effect()], whole.states))


async def test_a_turns_events_read_back_in_append_order_at_one_revision_for_each_case(steps):
    await steps.create(CaseKey("order", "382"))
    both = Act("order.note_both", "381", {"other_id": "382", "text": "b"})
    planned = await steps.plan("1", acts=[*noting("a"), both, *noting("c")])
    await planned.run()
    events = await steps.store.events("shop", planned.plan.commands[::-1])
    assert [(e.case.id, e.revision, e.payload["text"]) for e in events] == [
        ("381", 2, "a"),
        ("381", 2, "b"),
        ("382", 2, "b"),
        ("381", 2, "c"),
    ]


async def test_a_cursor_yields_each_event_once_despite_concurrent_appends(steps, sql):
    rivals = [Steps(steps.url) for _ in range(3)]

    async def append(number, rival):
        for n in range(25):
            await rival.create(CaseKey("order", f"{number}-{n}"))
        await rival.writer.close()

    appending, seen = asyncio.gather(*(append(*pair) for pair in enumerate(rivals))), [0]
    follow = "SELECT notification_id FROM turnledger.events WHERE notification_id > %s ORDER BY 1"
    while True:
        last_look = appending.done()
        seen += [position for (position,) in await asyncio.to_thread(sql, follow, seen[-1])]
        if last_look:
            break
    assert len(seen[1:]) == 76


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE turnledger.events SET topic = 'x'",
        "UPDATE turnledger.events SET state = substring(state FOR position('\\x0a'::bytea IN state))",
        "DELETE FROM turnledger.events",
        "TRUNCATE turnledger.events",
    ],
)
async def test_the_database_itself_refuses_to_change_an_event(steps, sql, statement):
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="append-only"):
        sql(statement)


async def test_a_case_never_created_loads_empty_at_revision_zero(steps):
    assert await steps.case(CaseKey("order", "nobody")) == Snapshot(CaseKey("order", "nobody"), 0, "", None)


async def test_a_cards_payload_is_frozen_and_a_final_status_sticks(steps, sql):
    card = await steps.card("1")
    with pytest.raises(psycopg.errors.CheckViolation, match="frozen"):
        sql("UPDATE turnledger.cards SET body = '{}'")
    await steps.writer.invalidate_card("shop", card.id)
    with pytest.raises(psycopg.errors.CheckViolation, match="stays so"):
        sql("UPDATE turnledger.cards SET status = 'active'")


async def test_raising_a_card_again_makes_no_twin(steps, sql):
    planned = await steps.plan("1", acts=CANCEL)
    assert await planned.raise_cards() == await planned.raise_cards()
    assert sql("SELECT status FROM turnledger.cards") == [("active",)]


async def test_a_new_blocking_card_replaces_the_active_one_and_fails_its_commands(steps, sql):
    old, new = await steps.card("1"), await steps.card("1", "phone")
    assert (await steps.status(old), await steps.status(new)) == ("invalidated", "active")
    statuses = sql("SELECT status FROM turnledger.commands WHERE turn_id IS NOT NULL ORDER BY 1")
    assert statuses == [("awaiting_confirmation",), ("failed",)]
    with pytest.raises(psycopg.errors.UniqueViolation):
        sql("""INSERT INTO turnledger.cards (id, conversation_id, raised_in, stream, expires_at, blocking,
               account, kind)
               SELECT gen_random_uuid(), id, id, stream, now(), true, '', '' FROM turnledger.cards""")


async def test_a_resolving_card_is_never_replaced(steps):
    card = await steps.card("1")
    await (await steps.plan("2", click=Click(card=card.id, option="confirm"))).admit()
    assert await (await steps.plan("1", "phone", acts=CANCEL)).raise_cards() == []
    assert await steps.status(card) == "resolving"


async def test_a_new_revision_invalidates_the_active_card(steps):
    card = await steps.card("1")
    await (await steps.plan("1", "phone", acts=noting("x"))).run()
    assert await steps.status(card) == "invalidated"


async def test_a_click_on_a_card_that_has_just_closed_admits_nothing(steps, sql):
    card = await steps.card("1")
    planned = await steps.plan("2", click=Click(card=card.id, option="confirm"))
    await steps.writer.invalidate_card("shop", card.id)
    before = everything(sql)
    assert await planned.admit() is False
    assert everything(sql) == before


async def test_a_click_runs_the_very_command_that_waited_and_a_failure_settles_both(steps, sql):
    card = await steps.card("1")
    [(waiting,)] = sql("SELECT id::text FROM turnledger.commands WHERE status = 'awaiting_confirmation'")
    planned = await steps.plan("2", click=Click(card=card.id, option="confirm"))
    await planned.admit()
    assert sql("SELECT id::text FROM turnledger.commands WHERE status = 'pending'") == [(waiting,)]
    await planned.deliver("command_failed")
    assert sql("SELECT id::text FROM turnledger.commands WHERE status = 'failed'") == [(waiting,)]
    assert await steps.status(card) == "failed"


async def test_an_operator_invalidates_only_an_active_card_of_the_account(steps):
    card = await steps.card("1")
    with pytest.raises(NotFound):
        await steps.writer.invalidate_card("other", card.id)
    for _ in range(2):
        await steps.writer.invalidate_card("shop", card.id)
    answered = await steps.card("2")
    await (await steps.plan("3", click=Click(card=answered.id, option="confirm"))).run()
    with pytest.raises(Conflict, match="resolved"):
        await steps.writer.invalidate_card("shop", answered.id)
