"""Acts, clicks, resends and rival writers on PostgreSQL, against a model that is a list of texts a trip."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial
from uuid import uuid4

import psycopg
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.domain.travel import Desk, act, app, done
from turnledger.domain.values import CaseKey
from turnledger.journal.reader import Reader
from turnledger.testing.in_process import run_in_process

TRIPS, TABS = st.sampled_from("12"), st.sampled_from([0, 1])
EFFECTS = {"note": "noted a", "reissue": "reissued B None"}


def asking(name, trip):
    return act(name, trip, **({"text": "a"} if name == "note" else {"name": "B"}))


class Trips(RuleBasedStateMachine):
    def __init__(self, run, client, reader, seen):
        super().__init__()
        self.run, self.reader, self.seen, self.account = run, reader, seen, uuid4().hex
        self.chats = [run(client.conversation(account=self.account, user="ada")) for _ in range(2)]
        self.desk = Desk(client, self.account, self.chats[0])
        for trip in "12":
            run(self.desk.trip(trip))
        self.revisions = {trip: [] for trip in "12"}
        self.cards, self.open, self.sent, self.released = [], {}, [], {}

    def send(self, call):
        call = partial(call, key=uuid4().hex)
        self.sent.append((call, self.run(call())))
        return self.sent[-1][1]

    def commit(self, trip, effects):
        if effects:
            self.revisions[trip].append(effects)
            self.open.pop(trip, None)

    def shown(self, tab, reply, trip, effects):
        card = next(card for card in reply.cards if card.case.id == trip)
        self.cards.append((tab, card, effects))
        self.open[trip] = card.id

    @rule(tab=TABS, trip=TRIPS, names=st.lists(st.sampled_from(sorted(EFFECTS)), min_size=1, max_size=3))
    def ask(self, tab, trip, names):
        reply = self.send(partial(self.chats[tab].send, acts=[asking(name, trip) for name in names]))
        effects, risky = [EFFECTS[name] for name in names], [*names, "reissue"].index("reissue")
        assert done(reply) == effects[:risky]
        self.commit(trip, effects[:risky])
        if effects[risky:]:
            self.shown(tab, reply, trip, effects[risky:])

    @rule(trip=TRIPS, wrong=st.sampled_from([("misbehave", {"how": "raise"}), ("accept", {"price": 1})]))
    def ask_in_vain(self, trip, wrong):
        assert done(self.send(partial(self.chats[0].send, acts=[act(wrong[0], trip, **wrong[1])]))) == []

    @precondition(lambda self: self.cards)
    @rule(
        back=st.integers(0, 2),
        option=st.sampled_from(["confirm", "confirm", "decline"]),
        own=st.integers(0, 3),
    )
    def click(self, back, option, own):
        tab, card, effects = self.cards[-1 - back % len(self.cards)]
        trip, reply = (
            card.case.id,
            self.send(partial(self.chats[tab if own else 1 - tab].click, card, option)),
        )
        self.seen.update(notice.code for notice in reply.notices)
        if own and self.open.get(trip) == card.id:
            del self.open[trip]
            assert done(reply) == (effects if option == "confirm" else [])
            self.commit(trip, done(reply))
            self.released |= {receipt.event_ids[0]: card.id for receipt in reply.receipts}
            self.seen.add(option)
        else:
            assert all(self.released[receipt.event_ids[0]] == card.id for receipt in reply.receipts)
            if option == "confirm" and reply.notices[0].code == "stale":
                self.shown(tab, reply, trip, effects)

    @precondition(lambda self: self.sent)
    @rule(which=st.integers(0, 20))
    def resend(self, which):
        call, first = self.sent[which % len(self.sent)]
        assert self.run(call()) == first

    @rule(trip=TRIPS)
    def race(self, trip):
        async def both():
            return await asyncio.gather(*(chat.send(acts=[asking("note", trip)]) for chat in self.chats))

        replies = self.run(both())
        assert any(map(done, replies))
        for reply in replies:
            assert done(reply) or reply.notices[0].code == "revision_conflict"
            self.commit(trip, done(reply))

    @invariant()
    def the_journal_holds_the_accepted_commands_and_no_others(self):
        for trip, revisions in self.revisions.items():
            events = list(self.reader.case_events(self.account, CaseKey("trip", trip)))[1:]
            expected = [(number, what) for number, effects in enumerate(revisions, 2) for what in effects]
            assert [(event.revision, event.payload["what"]) for event in events] == expected
            commands = self.reader.commands(self.account, [event.command for event in events])
            for event, (command, status) in zip(events, commands, strict=True):
                assert status == "committed"
                assert command.policy.risk.is_low or command.origin.card == self.released[event.id]

    def teardown(self):
        for trip, revisions in self.revisions.items():
            case = self.run(self.desk.case(trip))
            notes = sum(effects.count("noted a") for effects in revisions)
            assert (case.revision, len(case.state.notes)) == (len(revisions) + 1, notes)


def test_only_accepted_commands_have_events_and_risky_ones_need_their_own_cards_click(shared_url):
    loop, stack, seen = asyncio.new_event_loop(), AsyncExitStack(), set()
    run = loop.run_until_complete
    quick = settings(
        max_examples=10,
        stateful_step_count=25,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    try:
        client = run(stack.enter_async_context(run_in_process(app, shared_url, hosts=2)))
        with psycopg.connect(shared_url, autocommit=True) as connection:
            run_state_machine_as_test(
                seed(7)(lambda: Trips(run, client, Reader(connection), seen)), settings=quick
            )
    finally:
        run(stack.aclose())
        loop.close()
    assert seen >= {"confirm", "decline", "stale", "already_resolved", "not_found"}
