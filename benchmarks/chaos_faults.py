"""What the chaos run does to its own processes and connections. A fault counts only if it lands."""

import asyncio
import signal
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path
from random import Random
from typing import Literal

import psutil

from benchmarks.proxy import Proxy
from turnledger import Client, Unavailable
from turnledger.testing.faults import BOUNDARIES, Action, Faults

MEAN_PAUSE_SECONDS = 0.7
WAIT_SECONDS = 3


@dataclass
class Saboteur:
    random: Random
    client: Client
    proxy: Proxy
    traps: Faults
    dispatchers: list[BaseProcess]
    data_dir: Path
    landed: Counter[str] = field(default_factory=Counter)

    async def run(self, seconds: float) -> None:
        """Faults overlap. It returns with every frozen process thawed."""
        weights: dict[Callable[[], Awaitable[bool]], int] = {
            self.kill_host: 2,
            self.kill_at_boundary: 3,
            self.freeze_host: 2,
            self.freeze_at_boundary: 2,
            self.kill_dispatcher: 2,
            self.freeze_dispatcher: 2,
            self.crash_postgres: 2,
            self.cut_connections: 3,
            self.drop_commit_answer: 3,
            self.hold_commit: 2,
        }

        async def strike(fault: Callable[[], Awaitable[bool]]) -> None:
            with suppress(TimeoutError, psutil.NoSuchProcess, Unavailable):
                if await fault():
                    self.landed[fault.__name__] += 1

        # Drawn beforehand, so that a seed gives the same schedule however the system behaves.
        count = round(seconds / MEAN_PAUSE_SECONDS)
        schedule = self.random.choices(list(weights), list(weights.values()), k=count)
        pauses = [self.random.uniform(0, 2 * MEAN_PAUSE_SECONDS) for _ in schedule]
        async with asyncio.TaskGroup() as striking:
            for fault, pause in zip(schedule, pauses, strict=True):
                await asyncio.sleep(pause * seconds / sum(pauses))
                striking.create_task(strike(fault))

    async def kill_host(self) -> bool:
        (await self._host()).kill()
        return True

    async def freeze_host(self) -> bool:
        return await self._freeze(await self._host())

    async def kill_dispatcher(self) -> bool:
        self._dispatcher().kill()
        return True

    async def freeze_dispatcher(self) -> bool:
        return await self._freeze(self._dispatcher())

    async def kill_at_boundary(self) -> bool:
        return bool(await self._spring("kill"))

    async def freeze_at_boundary(self) -> bool:
        pid = await self._spring("freeze")
        if not pid:
            return False
        await asyncio.sleep(0.1)
        return await self._freeze(_ours(pid))

    async def crash_postgres(self) -> bool:
        for pid_file in self.data_dir.glob("*/*/postmaster.pid"):
            with suppress(FileNotFoundError, IndexError):
                pid = int(pid_file.read_text().split()[0])
                _ours(pid).send_signal(self.random.choice([signal.SIGKILL, signal.SIGQUIT]))
                return True
        return False

    async def cut_connections(self) -> bool:
        had_some = bool(self.proxy.links)
        self.proxy.cut()
        return had_some

    async def drop_commit_answer(self) -> bool:
        return await self._ambush("drop_answer")

    async def hold_commit(self) -> bool:
        return await self._ambush("hold")

    async def _ambush(self, kind: Literal["drop_answer", "hold"]) -> bool:
        ambush = self.proxy.ambush(kind)
        try:
            await asyncio.wait_for(ambush.sprung.wait(), WAIT_SECONDS)
            await asyncio.sleep(self.random.uniform(0, 1.5))
        finally:
            ambush.verdict.set_result(self.random.random() < 0.5)
            with suppress(ValueError):
                self.proxy.ambushes.remove(ambush)
        return True

    async def _spring(self, action: Action) -> int | None:
        trap = self.traps.arm(self.random.choice(BOUNDARIES), action)
        with suppress(TimeoutError):
            await asyncio.wait_for(trap.fired(), WAIT_SECONDS)
        trap.path.unlink(missing_ok=True)
        return trap.pid

    async def _freeze(self, process: psutil.Process) -> bool:
        """For less than a lease, for longer, or until the supervisor must step in."""
        process.suspend()
        try:
            await asyncio.sleep(self.random.choice([0.3, 1.5, 1.5, 2.5, 4.5]))
        finally:
            with suppress(psutil.NoSuchProcess):
                process.resume()
        return True

    async def _host(self) -> psutil.Process:
        router = self.client.link.router
        asking = router.call(self.random.randrange(len(router.channels)), "pid")
        return _ours(await asyncio.wait_for(asking, WAIT_SECONDS))

    def _dispatcher(self) -> psutil.Process:
        return _ours(self.random.choice(self.dispatchers).pid or 0)


def _ours(pid: int) -> psutil.Process:
    process = psutil.Process(pid)
    if psutil.Process() not in process.parents() or process.status() == psutil.STATUS_ZOMBIE:
        raise psutil.NoSuchProcess(pid)
    return process
