"""A cluster of two nodes on loopback, which loses one."""

import asyncio
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest
import ray
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.resource_and_label_spec import ResourceAndLabelSpec
from ray._private.services import wait_for_node

from tests.shop import app, codes, customer, noting, orders
from turnledger import SetupError, Unavailable, start
from turnledger.actors.ray_embedded import OBJECT_STORE_BYTES
from turnledger.actors.ray_hosts import generations, live_nodes
from turnledger.actors.ray_session import ray_session
from turnledger.testing.faults import Faults, host_pids


class Worker:
    def __init__(self, address):
        options = RayParams(
            gcs_address=address,
            node_ip_address="127.0.0.1",
            num_cpus=1,
            object_store_memory=OBJECT_STORE_BYTES,
            include_log_monitor=False,
            node_manager_port=0,
            min_worker_port=0,
            max_worker_port=0,
            dashboard_agent_listen_port=0,
        )
        self.node = Node(options, head=False, shutdown_at_exit=False, spawn_reaper=False)
        self._raylet = psutil.Process(self.node.all_processes["raylet"][0].process.pid)

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            return [self._raylet, *self._raylet.children(recursive=True)]
        return []

    def lose(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.node.kill_all_processes(check_alive=False, wait=True)


@contextmanager
def two_nodes():
    with ray_session(None):
        address = ray.get_runtime_context().gcs_address
        worker = Worker(address)
        try:
            wait_for_node(address, worker.node.plasma_store_socket_name, timeout=120)
            yield address, worker
        finally:
            worker.lose()


@pytest.fixture(scope="module")
def cluster():
    """The last test loses its worker."""
    monkeypatch = pytest.MonkeyPatch()
    # A dead node refuses each check at once. A node that is merely slow has a minute to answer.
    monkeypatch.setenv("RAY_health_check_initial_delay_ms", "0")
    monkeypatch.setenv("RAY_health_check_period_ms", "200")
    monkeypatch.setenv("RAY_health_check_timeout_ms", "60000")
    # The search for accelerators may ask a cloud metadata address.
    monkeypatch.setattr(ResourceAndLabelSpec, "_get_current_node_accelerator", lambda *_, **__: (None, 0))
    try:
        with two_nodes() as nodes:
            yield nodes
    finally:
        monkeypatch.undo()


async def note(chat, text):
    while True:
        with suppress(Unavailable):
            return await chat.send(acts=noting(text, chat.caller.user), key=text)


async def test_what_the_nodes_do_not_share_is_refused(cluster, database_url, tmp_path, monkeypatch):
    with pytest.raises(SetupError, match="embedded database cannot be reached"):
        async with start(app, ray_address=cluster[0], data_dir=tmp_path / "data"):
            pass
    newer = tmp_path / "shop.py"
    newer.write_text("# A release that has not reached the nodes.")
    monkeypatch.setattr(sys.modules["tests.shop"], "__file__", str(newer))
    with pytest.raises(SetupError, match=r"other code than this process in .*tests\.shop"):
        async with start(app, ray_address=cluster[0], database_url=database_url, hosts=1):
            pass
    assert generations("turnledger") == {}


async def test_hosts_spread_over_the_nodes_and_a_lost_node_costs_no_turn_and_doubles_none(
    cluster, database_url, sql, tmp_path
):
    (address, worker), faults = cluster, Faults(tmp_path / "traps")
    settings = {"ray_address": address, "database_url": database_url, "hosts": 2, "lease_seconds": 3}
    async with asyncio.timeout(240):
        async with start(app.but(faults=faults), **settings) as client:
            before, on_worker = await host_pids(client), {process.pid for process in worker.processes()}
            [doomed] = [index for index, pid in enumerate(before) if pid in on_worker]
            by_host = {0: [], 1: []}
            while min(map(len, by_host.values())) < 4:
                user = str(sum(map(len, by_host.values())))
                chat = await customer(client, user, user=user)
                by_host[client.link.router.host_of("shop", chat.id)].append(chat)

            # One turn is caught on the worker with its effect committed and its reply unwritten.
            trap = faults.arm("after_commit_before_event_readback", "freeze")
            caught, *others = by_host[doomed] + by_host[1 - doomed]
            interrupted = asyncio.create_task(note(caught, "caught"))
            assert await trap.fired() == before[doomed]

            async def talk(chat):
                sent = []
                while len(sent) < 3 or not interrupted.done():
                    sent.append(str(len(sent)))
                    reply = await note(chat, sent[-1])
                    assert (codes(reply), len(reply.receipts)) == ([], 1)
                    await asyncio.sleep(0.05)
                return sent

            talking = asyncio.gather(*map(talk, others))
            await asyncio.to_thread(worker.lose)
            sent = [["caught"], *await talking]
            assert [receipt.text for receipt in (await interrupted).receipts] == ["Noted: caught"]
            for chat, texts in zip([caught, *others], sent, strict=True):
                assert (await client.load_case(orders, chat.caller.user, account="shop")).state.notes == texts
            assert sql("SELECT count(*), count(reply) FROM turnledger.turns") == [(sum(map(len, sent)),) * 2]
            after = await host_pids(client)
            assert [old != new for old, new in zip(before, after, strict=True)] == [doomed == 0, doomed == 1]
            assert len(live_nodes()) == 1
