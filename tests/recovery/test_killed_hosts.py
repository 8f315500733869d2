"""Hosts on Ray, really killed, frozen and wedged."""

import asyncio
import ctypes
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.recovery.rig import answered, events, texts, unfinished, until
from tests.shop import LOW, Noted, Order, app, codes, customer, noting, orders
from turnledger import Act, App, SetupError, Understanding, Workflow, start
from turnledger.actors.ray_session import ray_session
from turnledger.testing.faults import Faults, host_pids


@pytest.fixture(scope="module", autouse=True)
def one_ray():
    with ray_session(None):
        yield


@pytest.fixture
def faults(tmp_path):
    return Faults(tmp_path / "traps")


@pytest.fixture
async def on_ray(database_url, faults):
    async with AsyncExitStack() as stack:

        def run(app, hosts=1):
            running = start(
                app.but(faults=faults),
                database_url=database_url,
                hosts=hosts,
                lease_seconds=1,
                resend_seconds=90,
            )
            return stack.enter_async_context(running)

        yield run


@dataclass
class CountingReader:
    """Reads any message as a note, and leaves a mark each time."""

    marks: Path

    async def understand(self, scene):
        with self.marks.open("a") as marks:
            marks.write("x")
        return Understanding(acts=tuple(noting(scene.turn.input.text)))


@pytest.mark.parametrize(
    ("boundary", "left_behind", "readings"),
    [
        ("before_journal_insert", ("received", [], 0), 2),
        ("after_journal_insert_before_commit", ("executing", ["pending"], 0), 1),
        ("after_commit_before_event_readback", ("committed", ["committed"], 1), 1),
        ("before_response_persistence", ("committed", ["committed"], 1), 1),
    ],
)
async def test_a_host_killed_at_a_boundary_gives_one_effect_and_its_receipt(
    on_ray, faults, sql, tmp_path, boundary, left_behind, readings
):
    client = await on_ray(app.but(interpreter=CountingReader(tmp_path / "marks")))
    chat = await customer(client, "381")
    trap = faults.arm(boundary)
    sending = asyncio.create_task(chat.send("once", key="k"))
    pid = await trap.fired()
    [(phase,)] = sql("SELECT phase FROM turnledger.turns")
    commands = [s for (s,) in sql("SELECT status FROM turnledger.commands WHERE turn_id IS NOT NULL")]
    assert (phase, commands, events(sql)) == left_behind

    reply = await sending
    assert await host_pids(client) != [pid]
    assert (texts(reply), events(sql)) == (["Noted: once"], 1)
    assert (await client.load_case(orders, "381", account="shop")).state.notes == ["once"]
    assert await chat.send("once", key="k") == reply
    assert len((tmp_path / "marks").read_text()) == readings


async def test_a_host_killed_after_saving_a_card_raises_no_twin_and_a_killed_click_keeps_its_send(
    on_ray, faults, sql
):
    chat = await customer(await on_ray(app), "381")
    saved = faults.arm("after_interaction_persistence")
    card = (await chat.send("cancel my order")).card
    assert sql("SELECT id::text, status FROM turnledger.cards") == [(card.id, "active")]

    clicked = faults.arm("after_journal_insert_before_commit")
    assert texts(await chat.click(card, "confirm"))[0] == "Cancelled."
    assert len({saved.pid, clicked.pid} - {None}) == 2
    assert sql("SELECT status FROM turnledger.cards") == [("resolved",)]
    assert sql("SELECT status FROM turnledger.outbox") == [("pending",)]
    assert events(sql, "order.cancelled") == 1


async def test_a_turn_whose_caller_has_left_is_finished_with_no_further_call(on_ray, faults, sql):
    client = await on_ray(app)
    chat = await customer(client, "381")
    trap = faults.arm("after_journal_insert_before_commit")
    sending = asyncio.create_task(chat.send(acts=noting("once")))
    await trap.fired()
    sending.cancel()
    await until(lambda: not unfinished(sql))
    assert [texts(turn.reply) for turn in await chat.turns()] == [["Noted: once"]]


async def test_a_frozen_host_is_replaced_and_a_healthy_one_is_not(on_ray, faults, sql):
    client = await on_ray(app, hosts=2)
    chat = await customer(client, "381")
    before = await host_pids(client)
    trap = faults.arm("after_journal_insert_before_commit", "freeze")
    assert (texts(await chat.send(acts=noting("once"))), events(sql)) == (["Noted: once"], 1)
    assert set(before) - set(await host_pids(client)) == {trap.pid}
    await until(lambda: not psutil.pid_exists(trap.pid))


async def test_a_host_that_cannot_reach_the_database_is_not_killed_for_it(on_ray, sql):
    client = await on_ray(app)
    chat = await customer(client, "381")
    pids = await host_pids(client)
    # Reads still work, as they do just after an outage, and the supervisor sees a stale heartbeat.
    sql("ALTER TABLE turnledger.hosts ADD CONSTRAINT no_beats CHECK (false) NOT VALID")
    await until(lambda: sql("SELECT 1 FROM turnledger.hosts WHERE expires_at < now() - interval '4 seconds'"))
    sql("ALTER TABLE turnledger.hosts DROP CONSTRAINT no_beats")
    await until(lambda: sql("SELECT 1 FROM turnledger.hosts WHERE expires_at > now()"))
    assert texts(await chat.send(acts=noting("back"))) == ["Noted: back"]
    assert await host_pids(client) == pids


poisoned = Workflow("poison", Order)


@poisoned.operation(risk=LOW)
def block(order: Order) -> Noted:
    """Sleeps in C with the interpreter's lock held, so no thread of the host can run."""
    ctypes.PyDLL(None).sleep(600)
    return Noted(text="never")


class SlowReader:
    """The poisoned turn strikes while its neighbours still wait for their model."""

    async def understand(self, scene):
        if scene.turn.input.text == "poison":
            await asyncio.sleep(0.5)
            return Understanding(acts=(Act("poison.block", "p"),))
        await asyncio.sleep(1.5)
        return Understanding(acts=tuple(noting(scene.turn.input.text, scene.turn.caller.user)))


async def test_an_operation_that_blocks_its_host_fails_alone(on_ray, sql):
    client = await on_ray(App(orders, poisoned, interpreter=SlowReader()))
    await client.create_case(poisoned, "p", Order(), account="shop", owner="ada")
    chat = await customer(client, "381")
    neighbours = [await customer(client, name, user=name) for name in ("bo", "cy")]
    guilty, *innocent = await asyncio.gather(
        answered(lambda: chat.send("poison", key="k")), *(other.send("fine") for other in neighbours)
    )
    assert codes(guilty) == ["turn_failed"]
    assert [texts(reply) for reply in innocent] == [["Noted: fine"]] * 2
    assert sql("SELECT attempt FROM turnledger.turns WHERE phase = 'failed'") == [(4,)]
    assert texts(await chat.send(acts=noting("next"))) == ["Noted: next"]


class Misconfigured:
    def check(self):
        raise SetupError("The model has no key.")


async def test_a_model_that_fails_its_check_stops_the_start_with_its_own_words(on_ray):
    with pytest.raises(SetupError, match=r"^The model has no key\.$"):
        await on_ray(app.but(interpreter=Misconfigured()))
