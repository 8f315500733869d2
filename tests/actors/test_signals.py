import asyncio
from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.language.scripts import Script, request
from tests.recovery import parcels
from tests.shop import app, customer, noting
from turnledger import (
    Act,
    Budget,
    Completed,
    DefinitionError,
    Models,
    OutboxDispatcher,
    Question,
    Retraction,
    Understanding,
    Unknown,
    with_model,
)
from turnledger.actors.metrics import prometheus_text
from turnledger.domain.signals import COUNTERS, SIGNALS, TIMINGS, labels_of
from turnledger.journal.session import connect
from turnledger.journal.signals import Report, add_report
from turnledger.language.model import ModelFailed
from turnledger.testing import ScriptedModel, run_in_process

SECRET = "zebra"
CANCEL = [Act("order.cancel", "381")]


class Seen(list):
    observe = list.append

    def labels(self, name):
        return [dict(signal.labels) for signal in self if signal.name == name]


DRIVERS = {}


def drives(**expected):
    """Each signal that the driver must raise, with the labels of each time that it does."""

    def register(driver):
        DRIVERS[driver] = {name.replace("_", ".", 1): labels for name, labels in expected.items()}
        return driver

    return register


MEDIUM, ORDER, PARCEL = {"effort": "medium"}, {"workflow": "order"}, {"workflow": "parcel"}
NOTE = ORDER | {"operation": "order.note"}
LOW_NOTE = NOTE | {"risk": "reversible_low_risk"}
RISKY = ORDER | {"operation": "order.cancel", "risk": "irreversible"}
CARD = ORDER | {"card_kind": "confirm_command"}


def task(model, purpose, effort="low"):
    return {"provider": "scripted", "model": model, "purpose": purpose, "effort": effort}


@drives(
    turn_received=[MEDIUM],
    turn_completed=[MEDIUM],
    command_executed=[LOW_NOTE],
    claim_receipt_emitted=[ORDER],
    command_idempotency_replay=[{}],
    turn_duration_ms=[MEDIUM],
    persistence_duration_ms=[{}],
    reduction_duration_us=[{}],
    projection_duration_us=[{}],
)
async def a_turn_sent_twice(run):
    chat = await customer(await run(app), "381")
    for _ in range(2):
        await chat.send(f"note {SECRET}", key=SECRET)


@drives(
    target_ambiguous=[NOTE],
    target_missing=[NOTE],
    case_not_authorized=[NOTE],
    target_unresolved=[NOTE | {"error_code": why} for why in ("ambiguous", "missing", "unauthorized")],
    act_refused=[
        *[NOTE | {"error_code": "not_found"}] * 2,
        {"error_code": "unknown_operation"},
        ORDER | {"operation": "order.explode", "error_code": "command_failed"},
    ],
    workflow_invariant_violation=[ORDER | {"operation": "order.explode", "error_code": "command_failed"}],
    act_superseded=[NOTE],
    question_answered=[ORDER],
    question_unanswered=[{"error_code": "unsupported"}],
    command_executed=[],
)
async def acts_that_do_not_run(run):
    client = await run(app)
    await customer(client, "other", user="bob")
    chat = await customer(client, "381", "382")
    for case in (None, SECRET, "other"):
        await chat.send(acts=noting(SECRET, case))
    await chat.send(acts=[Act(f"{SECRET}.{SECRET}")])
    await chat.send(acts=[Act("order.explode", "381")])
    await chat.send(acts=noting(SECRET), retractions=[Retraction(act=0)])
    await chat.send(
        questions=[Question(workflow="order", case="381"), Question(topic="knowledge", text=SECRET)]
    )


@drives(
    command_confirmation_required=[RISKY] * 2,
    interaction_created=[CARD] * 2,
    interaction_failed=[{"error_code": "unknown_option"}],
    interaction_stale=[{"error_code": "stale"}],
    interaction_resolved=[CARD],
    command_executed=[LOW_NOTE, RISKY],
    command_idempotency_replay=[{}],
)
async def cards(run):
    chat = await customer(await run(app), "381")
    card = (await chat.send(acts=CANCEL)).card
    await chat.click(card, SECRET)
    await chat.send(acts=noting(SECRET))
    card = (await chat.click(card, "confirm")).card
    for _ in range(2):
        await chat.click(card, "confirm")


class Together:
    """Lets two turns go on only when both have read the case."""

    def __init__(self):
        self.barrier = asyncio.Barrier(2)

    async def understand(self, scene):
        await self.barrier.wait()
        return Understanding()


@drives(
    command_executed=[LOW_NOTE],
    command_revision_conflict=[LOW_NOTE],
    command_rejected=[LOW_NOTE | {"error_code": "revision_conflict"}],
)
async def a_race(run):
    client = await run(app.but(interpreter=Together()))
    chats = [await customer(client, "381", key=key) for key in "ab"]
    await asyncio.gather(*(chat.send(SECRET, acts=noting(SECRET)) for chat in chats))


class Forgetful(parcels.Remote):
    async def look_up(self, message):
        return Completed()


@drives(
    external_latency_ms=[PARCEL] * 2, external_outcome_unknown=[PARCEL] * 2, external_reconciled=[PARCEL] * 2
)
async def sends_in_doubt(run):
    client = await run(parcels.app)
    await client.create_case(parcels.parcels, "1", parcels.Parcel(), account="shop", owner="ada")
    chat = await client.conversation(account="shop", user="ada")
    await chat.send(acts=[Act("parcel.ship", "1", {"copies": 2, "answers": False})])
    await OutboxDispatcher(client, {"post": parcels.Remote(Unknown(SECRET))}, backoff=(0,)).run_once()
    first, _ = await client.sends(account="shop")
    for _ in range(2):
        await client.settle_send(first.id, "completed", account="shop", operator="olga")
    await OutboxDispatcher(client, {"post": Forgetful()}, backoff=(0,)).run_once()


def good_model(name, **tasks):
    return ScriptedModel(Script(request(SECRET, "order.note", {"text": SECRET}), **tasks), name=name)


def incapable(asked):
    raise ModelFailed(SECRET, "incapable")


@drives(
    provider_capability_mismatch=[task("first", "read")],
    provider_fallback=[task("second", "read")] * 2,
    task_repaired=[task("second", "read")],
    task_escalated=[task("strong", "read")],
    task_completed=[task("strong", "read"), task("first", "extract"), task("first", "acknowledge")],
    task_latency_ms=[{"purpose": name, "effort": "low"} for name in ("read", "extract", "acknowledge")],
    provider_latency_ms=[
        {"provider": "scripted", "model": "first", "error_code": "incapable"},
        *[{"provider": "scripted", "model": "second", "error_code": "invalid"}] * 2,
        *({"provider": "scripted", "model": name} for name in ("strong", "first", "first")),
    ],
    narration_latency_ms=[{"effort": "low"}],
)
async def models_that_fail(run):
    first, second = good_model("first", read=incapable), good_model("second", read=SECRET)
    chat = await customer(
        await run(with_model(app, Models(first, second, stronger=good_model("strong")))), "381"
    )
    await chat.send(SECRET, effort="low")


@drives(task_vote_disagreement=[task("model", "read", "high")])
async def a_lost_vote(run):
    odd = {"units": [{"kind": "unclear", "first": 1, "last": 1, "case": None}]}
    chat = await customer(await run(with_model(app, good_model("model", read=[odd, None, None]))), "381")
    await chat.send(SECRET, effort="high")


@drives(
    budget_exhausted=[MEDIUM], turn_failed=[MEDIUM | {"error_code": "budget_exhausted"}], turn_completed=[]
)
async def a_spent_budget(run):
    one_call = Budget(calls=1, depth=8, parallel=1, prompt_tokens=100_000, seconds=60, call_seconds=60)
    chat = await customer(await run(with_model(app, good_model("model"), understanding=one_call)), "381")
    await chat.send(SECRET)


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


async def total(client, name):
    return sum(s.value for s in samples(await prometheus_text(client)) if s.name == f"turnledger_{name}")


def test_every_declared_signal_has_a_driver():
    assert {name for expected in DRIVERS.values() for name, times in expected.items() if times} == set(
        SIGNALS
    )


@pytest.mark.parametrize("driver", DRIVERS, ids=lambda driver: driver.__name__)
async def test_the_observer_and_the_metrics_get_each_signal_and_no_text(run_app, driver):
    seen, clients = Seen(), []

    async def run(given):
        clients.append(await run_app(given.but(observer=seen)))
        return clients[0]

    await driver(run)
    assert {name: seen.labels(name) for name in DRIVERS[driver]} == DRIVERS[driver]
    text = await prometheus_text(clients[0])
    assert not any(word in text or word in repr(seen) for word in (SECRET, "'ada'", '"ada"', "shop"))
    totals = {}
    for sample in samples(text):
        totals[sample.name] = totals.get(sample.name, 0) + sample.value
    for name in COUNTERS:
        assert totals[f"turnledger_{name.replace('.', '_')}_total"] == len(seen.labels(name))
    for name in TIMINGS:
        stem, values = (
            f"turnledger_{name[:-3].replace('.', '_')}_seconds",
            [s.value for s in seen if s.name == name],
        )
        assert totals.get(f"{stem}_count", 0) == len(values)
        assert totals.get(f"{stem}_sum", 0) == pytest.approx(
            sum(values) / (1e3 if name.endswith("ms") else 1e6)
        )


@pytest.mark.parametrize(
    "value",
    [None, "", "x" * 65, "two words", "line\n", "a\0", "run-123E4567-e89b-12d3-a456-426614174000", "ab" * 16],
)
def test_a_label_that_could_be_data_is_dropped(value):
    assert labels_of("provider.latency_ms", ["openai", value, None]) == {"provider": "openai"}


@pytest.mark.parametrize("error", [RuntimeError, SystemExit, asyncio.CancelledError])
async def test_an_observer_that_raises_harms_no_turn_and_is_logged_once(run_app, caplog, sql, error):
    class Broken:
        def observe(self, signal):
            raise error

    client = await run_app(app.but(observer=Broken()))
    assert (await (await customer(client, "381")).send(acts=noting("a"))).receipts
    assert sql("SELECT attempt FROM turnledger.turns") == [(1,)]
    assert await total(client, "turn_completed_total") == 1
    assert sum("observer" in record.message for record in caplog.records) == 1


def test_an_observer_that_would_never_be_heard_is_refused():
    class Late:
        async def observe(self, signal): ...

    for observer in (print, Late(), Seen):
        with pytest.raises(DefinitionError, match="observe"):
            app.but(observer=observer)


async def test_metrics_are_summed_over_hosts_and_outlive_them(database_url):
    async def eight_turns(client, round):
        for n in range(8):
            await (await customer(client, "381", key=f"{round}{n}")).send(acts=noting("a"))

    async with run_in_process(app, database_url, hosts=2) as client:
        await eight_turns(client, "a")
        assert await total(client, "turn_completed_total") == await total(client, "turn_completed_total") == 8
        await eight_turns(client, "b")
    async with run_in_process(app, database_url) as client:
        assert await total(client, "turn_completed_total") == 16
        found = samples(await prometheus_text(client))
    buckets = [s.value for s in found if s.name == "turnledger_turn_duration_seconds_bucket"]
    assert buckets == sorted(buckets) and buckets[-1] == 16


async def test_a_report_that_is_sent_twice_is_added_once(run_app, database_url):
    client = await run_app(app)
    report = partial(Report, "123e4567-e89b-12d3-a456-426614174000", amounts={'["turn.failed",{},""]': 3})
    with connect(database_url) as connection:
        for number in (1, 1, 2, 1, 2):
            add_report(report(number), connection)
    assert await total(client, "turn_failed_total") == 6


@pytest.mark.parametrize("point", ["after_journal_insert_before_commit", "before_response_persistence"])
async def test_a_turn_that_is_recovered_counts_once(run_app, sql, point):
    seen, traps = Seen(), [point]

    def fail_once(reached):
        if reached in traps:
            raise RuntimeError(traps.pop())

    client = await run_app(with_model(app, good_model("model")).but(observer=seen, faults=fail_once))
    await (await customer(client, "381")).send(SECRET, effort="low")
    assert sql("SELECT attempt FROM turnledger.turns") == [(2,)]
    once = ("turn.received", "turn.completed", "command.executed", "claim.receipt_emitted")
    assert [len(seen.labels(name)) for name in (*once, "command.idempotency_replay")] == [1, 1, 1, 1, 0]
    assert [labels["purpose"] for labels in seen.labels("task.completed")] == [
        "read",
        "extract",
        "acknowledge",
    ]
