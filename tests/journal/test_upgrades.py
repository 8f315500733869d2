import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from pydantic import BaseModel
from typer.testing import CliRunner

from examples import retail
from tests import shop
from tests.fixtures.write_format_1 import DUMP, lasting
from tests.shop import codes, customer, noting
from turnledger import Act, App, Audit, Event, Risk, SetupError, Workflow, erase
from turnledger.cli import build
from turnledger.domain.values import CaseKey
from turnledger.journal.embedded_server import postgres_bin
from turnledger.journal.migrate import migrate, migrations
from turnledger.journal.reader import Reader
from turnledger.journal.session import connect
from turnledger.testing.in_process import run_in_process


class Parcel(BaseModel):
    grams: int


class Weighed(Event, name="weighed"):
    grams: int


class Shipment(BaseModel):
    """Parcel, renamed and two versions on."""

    kilos: float
    unit: str


class Measured(Event, name="weighed", version=2):
    kilos: float

    @classmethod
    def upcast(cls, version, payload):
        return {"kilos": payload["grams"] / 1000}

    def receipt(self):
        return f"It weighs {self.kilos} kg."


def first_release(**options):
    parcels = Workflow("parcel", Parcel)

    def weigh(parcel: Parcel, amount: int) -> Weighed:
        parcel.grams = amount
        return Weighed(grams=amount)

    parcels.operation()(weigh)
    parcels.operation(name="correct", risk=Risk.REVERSIBLE_LOW_RISK)(weigh)
    return App(parcels, **options)


def later_release():
    """`amount` now means kilos."""

    def upcast(version, state):
        return {"kilos": state["grams"] / 1000} if version == 1 else state | {"unit": "kg"}

    parcels = Workflow("parcel", Shipment, version=3, upcast=upcast)

    def measure(shipment: Shipment, amount: int) -> Measured:
        shipment.kilos = amount
        return Measured(kilos=amount)

    parcels.operation(name="weigh", version=2)(measure)
    parcels.operation(name="correct", version=2, risk=Risk.REVERSIBLE_LOW_RISK)(measure)
    return App(parcels)


async def chat_on(client):
    return await client.conversation(account="post", user="ada", key="web")


async def with_a_parcel(client):
    await client.create_case("parcel", "1", {"grams": 500}, account="post", owner="ada")
    return await chat_on(client)


async def state(client):
    return (await client.load_case("parcel", "1", account="post")).state


WEIGH, CORRECT = ([Act(f"parcel.{name}", "1", {"amount": 750})] for name in ("weigh", "correct"))


async def test_renamed_classes_read_old_states_and_events_through_their_upcasters(run_app):
    old = await run_app(first_release())
    chat = await with_a_parcel(old)
    card = (await chat.send(acts=WEIGH)).card
    await chat.click(card, "confirm")

    new = await run_app(later_release())
    assert await state(new) == {"kilos": 0.75, "unit": "kg"}
    chat = await chat_on(new)
    assert [receipt.text for receipt in (await chat.click(card, "confirm")).receipts] == [
        "It weighs 0.75 kg."
    ]
    await chat.send(acts=[Act("parcel.correct", "1", {"amount": 2})])
    assert await state(new) == {"kilos": 2, "unit": "kg"}

    # A host that still runs the old release must not misread what the new one wrote.
    assert not (await (await chat_on(old)).send(acts=CORRECT)).receipts
    assert await state(new) == {"kilos": 2, "unit": "kg"}


async def test_a_card_of_an_older_operation_version_never_runs_with_the_new_meaning(run_app):
    card = (await (await with_a_parcel(await run_app(first_release()))).send(acts=WEIGH)).card
    new = await run_app(later_release())
    reply = await (await chat_on(new)).click(card, "confirm")
    assert "operation_changed" in codes(reply) and not reply.receipts and not reply.card
    assert await state(new) == {"kilos": 0.5, "unit": "kg"}


async def test_an_act_that_waits_for_its_case_is_withdrawn_by_a_new_operation_version(run_app):
    old = await run_app(first_release())
    await old.create_case("parcel", "2", {"grams": 1}, account="post", owner="ada")
    card = (await (await with_a_parcel(old)).send(acts=[Act("parcel.correct", None, {"amount": 750})])).card
    reply = await (await chat_on(await run_app(later_release()))).click(card, card.options[0].id)
    assert codes(reply) == ["operation_changed"] and not reply.receipts


async def test_a_pending_command_of_an_older_operation_version_is_withdrawn(run_app, database_url, sql):
    admitted = asyncio.Event()

    def die(point):
        if point == "after_journal_insert_before_commit":
            admitted.set()
            raise asyncio.CancelledError

    async with run_in_process(first_release(faults=die), database_url) as old:
        turn = asyncio.create_task((await with_a_parcel(old)).send(acts=CORRECT, key="k"))
        await admitted.wait()
        turn.cancel()
    assert sql("SELECT phase FROM turnledger.turns") == [("executing",)]

    new = await run_app(later_release())
    assert codes(await (await chat_on(new)).send(acts=CORRECT, key="k")) == ["operation_changed"]
    assert await state(new) == {"kilos": 0.5, "unit": "kg"}


def psql(url, text):
    command = [postgres_bin("psql"), "--quiet", "--no-psqlrc", "--set=ON_ERROR_STOP=1", url]
    subprocess.run(command, input=text, text=True, check=True, stdout=subprocess.DEVNULL)


def test_the_printed_statements_change_nothing_until_they_are_run(database_url, sql):
    command = ["migrate", "--database-url", database_url, "--app", "examples.retail:app"]
    printed = CliRunner().invoke(build(), [*command, "--sql"]).stdout
    assert sql("SELECT to_regnamespace('turnledger')") == [(None,)]
    psql(database_url, printed)
    assert migrate(database_url, retail.app.workflows.values()) == []
    assert "already" in CliRunner().invoke(build(), command).stdout


def test_processes_that_migrate_at_once_apply_each_step_once(database_url, sql):
    command = [sys.executable, "-m", "turnledger.cli", "migrate", "--database-url", database_url]
    command += ["--app", "examples.retail:app"]
    waiting = "SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database "
    waiting += "WHERE NOT granted AND datname = current_database()"
    with ThreadPoolExecutor(2) as pool, connect(database_url) as gate:
        gate.execute("SELECT pg_advisory_lock(hashtextextended('turnledger.migrations', 0))")
        runs = [pool.submit(subprocess.check_output, command, text=True, timeout=120) for _ in range(2)]
        while sql(waiting) != [(2,)] and not wait(runs, timeout=0.05).done:
            pass
    assert sorted(run.result().split()[3] for run in runs) == ["already", "now"]
    assert sql("SELECT version FROM turnledger.migrations ORDER BY 1") == [(n,) for n in migrations()]


async def test_a_database_newer_than_the_code_is_refused(run_app, database_url, sql):
    migrate(database_url)
    sql("INSERT INTO turnledger.migrations VALUES (9999)")
    for attempt in (run_app(shop.app), erase(database_url, account="shop", authority="dpo", user="ada")):
        with pytest.raises(SetupError, match=r"version 9999.*Upgrade turnledger") as refusal:
            await attempt
        assert refusal.value.code == "database_too_new"


async def test_a_database_of_format_1_opens_whole(run_app, database_url, sql):
    psql(database_url, DUMP.read_text(encoding="utf-8"))
    client = await run_app(shop.app)
    with connect(database_url) as connection:
        reader = Reader(connection)
        turns = [reader.turn("shop", id) for (id,) in sql("SELECT id::text FROM turnledger.turns")]
        cards = [reader.card("shop", id) for (id,) in sql("SELECT id::text FROM turnledger.cards")]
        commands = reader.commands("shop", [id for (id,) in sql("SELECT id::text FROM turnledger.commands")])
        events = [
            (event.name, event.payload)
            for case in ("381", "500")
            for event in reader.case_events("shop", CaseKey("order", case))
        ]
    assert sorted((turn.erased, bool(turn.plan), bool(turn.reply)) for turn in turns) == [
        *[(False, True, True)] * 5,
        (True, False, True),
    ]
    assert sorted(card.status for card in cards if card.body) == ["active", "resolved"]
    assert sorted(status for _, status in commands) == ["awaiting_confirmation", *["committed"] * 6]
    assert events == [
        *[("case_created", {}), ("noted", {"text": "leave it at the door"}), ("cancelled", {})],
        *[("case_created", None), ("noted", None)],
    ]

    audit = Audit(database_url, lasting)
    assert (await audit.verify()).clean and (await audit.rerun()).differences == ()

    chat = await customer(client)
    history = await chat.turns()
    assert await chat.send(acts=noting("leave it at the door"), key="first") == history[0].reply
    assert (await chat.click(history[-1].reply.card, "confirm")).receipts[0].text == "Cancelled."
    assert (await chat.send(acts=noting("ring twice"))).receipts[0].revision == 4
