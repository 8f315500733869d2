"""Launches cluster.yaml on two machines made of namespaces, and breaks each under load.

    pip wheel --wheel-dir dist . && sudo .venv/bin/python benchmarks/cluster.py

It needs Linux, root, sshd, ssh, rsync and ip. The last line printed is the result, as JSON.
"""

import argparse
import asyncio
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from time import monotonic
from typing import Any, NamedTuple

import httpx

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from benchmarks import cluster_app  # noqa: E402
from benchmarks.cluster_machines import Machine, Network, isolate, make_key, start_postgres  # noqa: E402
from turnledger.gateway.tokens import Tokens  # noqa: E402
from turnledger.testing.in_process import run_in_process  # noqa: E402

ADDRESSES = {"head": "192.0.2.10", "worker": "192.0.2.11"}
CONVERSATIONS = 32
PAUSE_SECONDS = 0.25
APP = "--app examples.tally:app"
NODES = "import ray; ray.init('auto'); print(sum(node['Alive'] for node in ray.nodes()))"


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise AssertionError(otherwise)


async def until(what: str, condition: Callable[[], Awaitable[bool]]) -> None:
    print(f"Waiting until {what}", flush=True)
    async with asyncio.timeout(240):
        while not await condition():
            await asyncio.sleep(0.5)


class Answer(NamedTuple):
    sent_at: float
    answered_at: float
    node: str
    release: str


@dataclass
class Talker:
    """One conversation, which sends each turn under its key until it is answered."""

    user: str
    conversation: str
    token: str
    answers: list[Answer] = field(default_factory=list)


class Load:
    def __init__(self, talkers: list[Talker]) -> None:
        self.talkers, self.port, self.resends, self.ending = talkers, 0, 0, False

    async def talk(self, talker: Talker, http: httpx.AsyncClient) -> None:
        while not self.ending:
            number, sent_at = len(talker.answers) + 1, monotonic()
            blocks = await self._send(talker, str(number), http)
            receipts = [block["text"] for block in blocks if block["type"] == "receipt"]
            require(len(receipts) == 1, f"Turn {number} of {talker.user} got {blocks}.")
            count, node, release, niceness = receipts[0].split()
            require(int(count) == number, f"Turn {number} of {talker.user} was counted as {count}.")
            require(int(niceness) == os.nice(0), f"A host on {node} runs at niceness {niceness}.")
            talker.answers.append(Answer(sent_at, monotonic(), node, release))
            await asyncio.sleep(PAUSE_SECONDS)

    async def _send(self, talker: Talker, key: str, http: httpx.AsyncClient) -> Any:
        headers = {"Authorization": f"Bearer {talker.token}", "Idempotency-Key": key}
        while True:
            url = f"http://{ADDRESSES['head']}:{self.port}/v1/conversations/{talker.conversation}/turns"
            with suppress(httpx.TransportError):
                response = await http.post(url, headers=headers, json={"text": talker.user})
                if response.status_code != 503:
                    return response.raise_for_status().json()["blocks"]
            self.resends += 1
            await asyncio.sleep(1)

    async def answered(self, since: float) -> list[Answer]:
        """For each conversation, the first answer to a turn that it sent after that moment."""

        async def all_are() -> bool:
            return all(t.answers and t.answers[-1].sent_at > since for t in self.talkers)

        await until("every conversation has answered", all_are)
        return [next(a for a in t.answers if a.sent_at > since) for t in self.talkers]

    async def served_by(self, nodes: set[str], release: str) -> list[Answer]:
        answers = await self.answered(monotonic() + 2)
        found = {(answer.node, answer.release) for answer in answers}
        require(found == {(node, release) for node in nodes}, f"Turns were served by {found}.")
        return answers

    def longest_wait(self, since: float, talkers: Sequence[Talker]) -> float:
        waits = (a.answered_at - a.sent_at for t in talkers for a in t.answers if a.answered_at > since)
        return round(max(waits), 1)


class Operator:
    """A project folder and a home, from which `ray up` runs."""

    def __init__(self, folder: Path, wheels: Path, url: str, secret: str) -> None:
        self.folder, self.key = folder, folder / "key"
        make_key(self.key)
        (folder / "dist").symlink_to(wheels)
        (folder / "examples").mkdir()
        self.release("first")
        settings = folder / ".config/turnledger/secrets.env"
        settings.parent.mkdir(parents=True)
        settings.touch(mode=0o600)
        settings.write_text(f"TURNLEDGER_DATABASE_URL='{url}'\nTURNLEDGER_JWT_SECRET='{secret}'\n")
        text = (ROOT / "cluster.yaml").read_text()
        own = {"head_ip": ADDRESSES["head"], "worker_ips": f"[{ADDRESSES['worker']}]", "ssh_user": "root"}
        for name, value in (own | {"ssh_private_key": str(self.key)}).items():
            text, found = re.subn(rf"(?m)^(  {name}:) .*", rf"\1 {value}", text)
            require(found == 1, f"cluster.yaml must have one line for {name}.")
        (folder / "cluster.yaml").write_text(text)
        self.head, self.worker = (Machine(name, ADDRESSES, folder, self.key) for name in ADDRESSES)

    def release(self, name: str) -> None:
        source = Path(cluster_app.__file__).read_text()
        (self.folder / "examples/tally.py").write_text(source.replace('"first"', f'"{name}"'))

    def spawn(self, command: Sequence[str], log: str) -> subprocess.Popen[bytes]:
        own = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "TMPDIR": str(self.folder)}
        with (self.folder / log).open("w") as output:
            return subprocess.Popen(
                command, cwd=self.folder, env=own, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    async def run(self, command: Sequence[str]) -> str:
        status = await asyncio.to_thread(self.spawn(command, "command.log").wait, 600)
        printed = (self.folder / "command.log").read_text()
        require(status == 0, f"{' '.join(command)} ended with {status}:\n{printed[-4000:]}")
        return printed

    def ray(self, verb: str, *arguments: str) -> list[str]:
        print("ray", verb, "cluster.yaml", *arguments, flush=True)
        return [str(Path(sys.executable).with_name("ray")), verb, "cluster.yaml", *arguments]

    async def up(self, *options: str) -> None:
        await self.run(self.ray("up", "--yes", "--disable-usage-stats", *options))
        await self.until_both_nodes_are_in()

    async def on_head(self, command: str) -> str:
        return await self.run(self.head.ssh(f". ~/turnledger/profile; {command}"))

    async def until_both_nodes_are_in(self) -> None:
        async def both() -> bool:
            await asyncio.sleep(1)
            return "2" in (await self.on_head(f'python -c "{NODES}"')).splitlines()

        await until("the cluster has both nodes", both)

    async def serve(self, port: int, hosts: int | None = None) -> int:
        options = f"--port {port}" + (f" --hosts {hosts}" if hosts else "")
        log = self.folder / f"serve-{port}.log"
        command = self.ray("exec", f"turnledger serve {APP} --host 0.0.0.0 {options}")
        process = self.spawn(command, log.name)

        async def serving() -> bool:
            nonlocal process
            if process.poll() is not None:
                # The head passes a release on to the worker some seconds after `ray up` has returned.
                printed = log.read_text()
                require(
                    re.search("has other code|did not start", printed), f"serve ended:\n{printed[-4000:]}"
                )
                print("Refused, since the worker does not have the release yet", flush=True)
                process = self.spawn(command, log.name)
            return "Serving" in log.read_text()

        await until("it serves", serving)
        return port


@asynccontextmanager
async def under_load(url: str, secret: str, port: int) -> AsyncIterator[Load]:
    talkers, tokens = [], Tokens(secret=secret)
    async with run_in_process(cluster_app.app, url) as client:
        for user in map(str, range(CONVERSATIONS)):
            await client.create_case(cluster_app.tallies, user, cluster_app.Tally(), account="a", owner=user)
            chat = await client.conversation(account="a", user=user)
            talkers.append(Talker(user, chat.id, tokens.issue("a", user, seconds=3600)))
    load = Load(talkers)
    load.port = port
    http = httpx.AsyncClient(timeout=httpx.Timeout(35, connect=2), trust_env=False)
    async with http, asyncio.TaskGroup() as group:
        for talker in talkers:
            group.create_task(load.talk(talker, http))
        yield load
        load.ending = True
    async with run_in_process(cluster_app.app, url) as client:
        for talker in talkers:
            case = await client.load_case(cluster_app.tallies, talker.user, account="a")
            require(case.state.count == len(talker.answers), f"{talker.user} ended at {case.state.count}.")


async def check(folder: Path, wheels: Path) -> dict[str, Any]:
    network, url, secret = Network(), start_postgres(folder), secrets.token_hex(32)
    operator, both = Operator(folder, wheels, url, secret), set(ADDRESSES)
    head, worker = operator.head, operator.worker
    head.power_on()
    worker.power_on()
    result: dict[str, Any] = {}

    began = monotonic()
    await operator.up()
    result["up_seconds"] = round(monotonic() - began, 1)
    async with under_load(url, secret, await operator.serve(8000, hosts=4)) as load:
        answers = await load.served_by(both, "first")
        cut_off = [t for t, answer in zip(load.talkers, answers, strict=True) if answer.node == "worker"]

        print("Cutting the worker off", flush=True)
        worker.plug(False)
        began = monotonic()
        await load.served_by({"head"}, "first")
        moved = [next(a.answered_at for a in t.answers if a.node == "head") - began for t in cut_off]
        result["worker_lost"] = {
            "conversations": len(moved),
            "first_seconds": round(min(moved), 1),
            "last_seconds": round(max(moved), 1),
            "others_longest_wait": load.longest_wait(began, [t for t in load.talkers if t not in cut_off]),
            "resends": load.resends,
            "load_average": round(os.getloadavg()[0], 1),
        }
        print(result, flush=True)
        worker.plug(True)
        began = monotonic()
        await operator.until_both_nodes_are_in()
        result["worker_rejoined_seconds"] = round(monotonic() - began, 1)

        operator.release("second")
        await operator.up("--no-restart")
        began = monotonic()
        load.port = await operator.serve(8001, hosts=2)
        await load.served_by(both, "second")
        result["release_longest_wait"] = load.longest_wait(began, load.talkers)

        print("Cutting the head's power", flush=True)
        head.power_off()
        began = monotonic()
        head.power_on()
        await operator.up()
        await operator.serve(8001)
        await load.answered(began)
        result["head_restored_seconds"] = round(monotonic() - began, 1)
        await load.served_by(both, "second")
    result["turns"] = sum(len(talker.answers) for talker in load.talkers)
    print(await operator.on_head(f"turnledger stop && turnledger audit verify {APP}"), flush=True)
    await operator.run(operator.ray("down", "--yes"))

    outbound = {"packets": network.packets_for_elsewhere(), "names": network.names_asked()}
    require(not any(outbound.values()), f"The nodes tried to reach the outside: {outbound}")
    # The same count has to notice a packet that is sent to the switch to pass on.
    detour = f"ip route add {worker.address} via 192.0.2.1; echo > /dev/udp/{worker.address}/9"
    await operator.run(head.ssh(detour))
    require(network.packets_for_elsewhere(), "The switch does not count packets for the outside.")
    return result | {"outbound": outbound}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--wheels", type=Path, default=ROOT / "dist")
    wheels = parser.parse_known_args()[0].wheels.resolve()
    if not any(wheels.glob("turnledger-*.whl")):
        parser.error(f"build the wheels first: pip wheel --wheel-dir {wheels} .")
    if os.geteuid() or not all(map(shutil.which, ("/usr/sbin/sshd", "ssh", "rsync", "ip", "unshare"))):
        parser.error("it needs root, sshd, ssh, rsync, ip and unshare")
    isolate()
    parser.parse_args()
    folder = Path(mkdtemp(prefix="turnledger-", dir="/var/tmp"))
    print(f"Working in {folder}, which stays if the check fails", flush=True)
    result = asyncio.run(check(folder, wheels))
    shutil.rmtree(folder, ignore_errors=True)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
