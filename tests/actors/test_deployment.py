"""Deployments on a Ray cluster that outlives them: joining, replacing, and dedicated actors."""

import asyncio
import os
import signal
import sys
import threading
import time
from itertools import count

import psutil
import pytest
import ray

from tests.shop import Order, app, codes, customer, noting, orders
from turnledger import NotFound, SetupError, Unavailable, Understanding, connect, start
from turnledger.actors.ray_deployment import retire
from turnledger.actors.ray_hosts import HostMaker, generations
from turnledger.actors.ray_session import ray_session
from turnledger.journal.scratch import scratch_database
from turnledger.testing.faults import host_pids

_names = count()


@pytest.fixture(scope="module")
def address():
    with ray_session(None):
        yield ray.get_runtime_context().gcs_address


@pytest.fixture
async def cluster(address, database_url):
    settings = {"ray_address": address, "database_url": database_url, "name": f"test-{next(_names)}"}
    yield settings
    await retire(settings["name"])


def broken_in_hosts():
    class Broken:
        def check(self):
            raise SetupError("This release cannot start.")

    return app.but(interpreter=Broken())


def noting_its_process():
    class NotesPid:
        async def understand(self, scene):
            return Understanding(acts=tuple(noting(str(os.getpid()), scene.turn.input.text)))

    return app.but(interpreter=NotesPid())


STRANGER = """
import asyncio, sys, turnledger

async def main():
    async with turnledger.connect(sys.argv[1], name=sys.argv[2]) as client:
        chat = await client.conversation(account="shop", user="ada", key="web")
        print((await chat.send("note from afar")).receipts[0].text)
        print((await client.load_case("order", "381", account="shop")).state["notes"], "tests" in sys.modules)

asyncio.run(main())
"""


async def test_hosts_outlive_their_starter_and_serve_a_process_that_lacks_the_application(
    cluster, postgres_url, tmp_path
):
    with pytest.raises(Unavailable, match="no hosts"):
        async with connect(cluster["ray_address"], name=cluster["name"]):
            pass
    async with start(app, hosts=1, **cluster) as client:
        await customer(client, "381")
    with pytest.raises(SetupError, match="cannot start"):
        async with start(broken_in_hosts(), **cluster):
            pass
    with scratch_database(postgres_url) as other, pytest.raises(SetupError, match="another database"):
        async with start(app, **cluster | {"database_url": other}):
            pass
    arguments = [sys.executable, "-c", STRANGER, cluster["ray_address"], cluster["name"]]
    stranger = await asyncio.create_subprocess_exec(*arguments, cwd=tmp_path, stdout=asyncio.subprocess.PIPE)
    printed, _ = await stranger.communicate()
    assert printed.decode().splitlines()[-2:] == ["Noted: from afar", "['from afar'] False"]


async def test_a_process_that_uses_one_cluster_is_not_given_that_one_in_place_of_another(cluster):
    with pytest.raises(SetupError, match="already uses another Ray"):
        async with connect(ray_address="127.0.0.1:9"):
            pass


async def test_a_start_that_is_cancelled_while_it_makes_a_host_leaves_none(cluster, monkeypatch):
    began, made, make = threading.Event(), threading.Event(), HostMaker.start

    def make_slowly(maker, index):
        began.set()
        time.sleep(0.3)
        try:
            return make(maker, index)
        finally:
            made.set()

    async def deploy():
        async with start(app, hosts=1, **cluster):
            pass

    monkeypatch.setattr(HostMaker, "start", make_slowly)
    starting = asyncio.create_task(deploy())
    assert await asyncio.to_thread(began.wait, 60)
    starting.cancel()
    await asyncio.wait([starting])
    assert await asyncio.to_thread(made.wait, 60)
    assert generations(cluster["name"]) == {}


async def test_a_new_release_replaces_the_hosts_under_load_with_no_lost_or_doubled_turn(cluster):
    async with start(app, hosts=1, **cluster) as client:
        chats = [await customer(client, str(n), user=str(n)) for n in range(6)]
        [old] = await host_pids(client)
        replaced = asyncio.Event()

        async def talk(chat):
            sent = []
            while not replaced.is_set():
                sent.append(str(len(sent)))
                assert codes(await chat.send(acts=noting(sent[-1], chat.caller.user))) == []
                await asyncio.sleep(0.02)
            return sent

        talking = asyncio.gather(*map(talk, chats))
        async with start(noting_its_process(), hosts=2, **cluster):
            replaced.set()
        for chat, sent in zip(chats, await talking, strict=True):
            assert (await client.load_case(orders, chat.caller.user, account="shop")).state.notes == sent
        new = await host_pids(client)
        assert (len(new), old in new) == (2, False)
        assert int((await chats[0].send("0")).receipts[0].text.removeprefix("Noted: ")) in new
        assert [generation.number for generation in generations(cluster["name"])] == [2]


async def test_a_dedicated_conversation_has_its_own_process_which_may_die_and_ends_when_idle(cluster):
    async def pid_of(chat):
        return int((await chat.send(chat.caller.user)).receipts[0].text.removeprefix("Noted: "))

    dedicated = {"placement": "dedicated", "dedicated_idle_seconds": 3, "hosts": 1, "lease_seconds": 2}
    async with start(noting_its_process(), **dedicated, **cluster) as client:
        one, other = [await customer(client, name, user=name) for name in ("a", "b")]
        with pytest.raises(NotFound):
            await client.chat("shop", "stranger", one.id).send("a")
        first, second = await asyncio.gather(pid_of(one), pid_of(other))
        assert len({first, second, *await host_pids(client)}) == 3
        assert await pid_of(one) == first
        idle = psutil.Process(second)
        os.kill(first, signal.SIGKILL)
        third = await pid_of(one)
        notes = [str(pid) for pid in (first, first, third)]
        assert (await client.load_case(orders, "a", account="shop")).state == Order(notes=notes)
        await asyncio.to_thread(idle.wait, 60)
