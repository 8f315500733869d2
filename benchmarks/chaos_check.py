"""Checks the clients' own log against the database and the payment service's ledger, in plain SQL."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import psycopg

from benchmarks.chaos_app import Movement
from turnledger import Reply

SIGNS = {kind.event_name: kind.sign for kind in Movement.__subclasses__()}
FROM_OUTSIDE = ("paid", "bounced")
OPEN_WORK = """
SELECT 'turn ' || id || ' is ' || phase FROM turnledger.turns WHERE finished_at IS NULL
UNION ALL SELECT 'command ' || id || ' is pending' FROM turnledger.commands WHERE status = 'pending'
UNION ALL SELECT 'card ' || id || ' is resolving' FROM turnledger.cards WHERE status = 'resolving'
UNION ALL SELECT 'send ' || id || ' is ' || status FROM turnledger.outbox
    WHERE status NOT IN ('completed', 'failed')
UNION ALL SELECT 'delivery ' || id || ' is ' || status FROM turnledger.inbox
    WHERE status IN ('pending', 'refused')"""


@dataclass
class Request:
    """One turn as its client saw it: each reply that it got under its key."""

    tag: str
    replies: list[Reply] = field(default_factory=list)


class Recorded(NamedTuple):
    till: str
    name: str
    tag: str
    cents: int


@dataclass
class Stored:
    events: dict[str, Recorded]
    replies: dict[str, Reply]
    tills: dict[str, int]
    open_work: list[str]


def open_work(url: str) -> list[str]:
    return [text for (text,) in _rows(url, OPEN_WORK)]


def read_stored(url: str) -> Stored:
    events = {}
    for (state,) in _rows(url, "SELECT state FROM turnledger.events ORDER BY notification_id"):
        envelope, body = map(json.loads, state.split(b"\n"))
        payload, id = body["payload"], envelope["id"]
        # The same id twice is the plainest double, and must not hide behind one key.
        events[f"{id} again" if id in events else id] = Recorded(
            envelope["case"][1], envelope["name"], payload.get("tag", ""), payload.get("cents", 0)
        )
    replies = _rows(url, "SELECT id::text, reply::text FROM turnledger.turns WHERE reply IS NOT NULL")
    return Stored(
        events,
        {turn: Reply.model_validate_json(reply) for turn, reply in replies},
        dict(_rows(url, "SELECT id, (state ->> 'cents')::bigint FROM public.till_snapshots")),
        open_work(url),
    )


def check(log: Sequence[Request], stored: Stored, ledger: Sequence[str]) -> dict[str, list[str]]:
    names: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for event in stored.events.values():
        if event.tag:
            names[event.tag][event.name] += 1
    payments = Counter(ledger)
    return {
        "lost": list(_lost(log, stored, names, payments)),
        "duplicated": list(_duplicated(names, payments)),
        "false_receipts": list(_false(log, stored, names, payments)),
        "stuck": list(_stuck(log, stored, names)),
    }


def _lost(
    log: Sequence[Request], stored: Stored, names: dict[str, Counter[str]], payments: Counter[str]
) -> Iterator[str]:
    for request in log:
        if any(stored.replies.get(reply.turn_id) != reply for reply in request.replies):
            yield f"{request.tag}: a reply that the client got is not the one stored"
    balances: Counter[str] = Counter()
    for event in stored.events.values():
        balances[event.till] += SIGNS.get(event.name, 0) * event.cents
    for till in balances.keys() | stored.tills.keys():
        if balances[till] != stored.tills.get(till):
            yield f"till {till} holds {stored.tills.get(till)}, and its events add up to {balances[till]}"
    yield from (f"{tag}: half a transfer" for tag, n in names.items() if n["debited"] and not n["credited"])
    yield from (f"{tag}: paid, and not recorded" for tag in payments if not names[tag]["paid"])


def _duplicated(names: dict[str, Counter[str]], payments: Counter[str]) -> Iterator[str]:
    for tag, counts in names.items():
        yield from (f"{tag}: {count} {name} events" for name, count in counts.items() if count > 1)
    for tag, count in payments.items():
        if count > min(1, names[tag]["payment_sent"]):
            yield f"{tag}: {count} payments for {names[tag]['payment_sent']} confirmed"


def _false(
    log: Sequence[Request], stored: Stored, names: dict[str, Counter[str]], payments: Counter[str]
) -> Iterator[str]:
    heard = [(request.tag, reply) for request in log for reply in request.replies[:1]]
    own_turns = {reply.turn_id for _, reply in heard}
    told: set[str] = set()
    for tag, reply in [*heard, *(("", r) for turn, r in stored.replies.items() if turn not in own_turns)]:
        for receipt in reply.receipts:
            told.update(receipt.event_ids)
            for event in map(stored.events.get, receipt.event_ids):
                if event is None or (event.till, event.name) != (receipt.case.id, receipt.event):
                    yield f"{receipt.text!r} cites no such event"
                # A turn that ran out of attempts words its receipts plainly, with no tag.
                elif tag not in ("", event.tag) or ("#" in receipt.text and event.tag not in receipt.text):
                    yield f"{receipt.text!r} cites an event of another request"
    for id, event in stored.events.items():
        if event.tag and id not in told:
            yield f"{event.tag}: {event.name} was committed, and no reply says so"
    for tag, counts in names.items():
        if counts["bounced" if payments[tag] else "paid"]:
            yield f"{tag}: the journal and the payment service disagree on whether it was paid"


def _stuck(log: Sequence[Request], stored: Stored, names: dict[str, Counter[str]]) -> Iterator[str]:
    yield from stored.open_work
    yield from (f"{request.tag}: never answered" for request in log if not request.replies)
    for tag, counts in names.items():
        if counts["payment_sent"] and not any(counts[name] for name in FROM_OUTSIDE):
            yield f"{tag}: sent, and neither paid nor bounced"


def _rows(url: str, query: str) -> list[Any]:
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(query.encode()).fetchall()
