"""Starts a generation of hosts, retires the one before it, and keeps the current one alive."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import ray
from ray.exceptions import RayError

from turnledger.actors.placement import Reach, Router
from turnledger.actors.ray_hosts import (
    Generation,
    HostMaker,
    end,
    generations,
    heartbeat_name,
    live_nodes,
    until_ready,
)
from turnledger.actors.release import sources
from turnledger.actors.settings import Settings
from turnledger.actors.threads import on_a_thread
from turnledger.domain.app import App
from turnledger.domain.errors import SetupError, Unavailable
from turnledger.journal.deployment import deploying
from turnledger.recovery.supervisor import supervise

LOOK_SECONDS = 2


async def _complete(namespace: str) -> list[Generation]:
    """Oldest first: that one serves until a later one is ready. Empty also if Ray does not answer."""
    with suppress(RayError, TimeoutError):
        async with asyncio.timeout(5):
            found = await asyncio.to_thread(generations, namespace)
        return [generation for generation, hosts in found.items() if len(hosts) == generation.hosts]
    return []


async def _of_the_same_database(generation: Generation) -> list[Generation]:
    found = await _complete(generation.namespace)
    return [other for other in found if other.database == generation.database] or [generation]


@asynccontextmanager
async def routed(generation: Generation, settings: Settings) -> AsyncIterator[Router]:
    """A router that follows the deployment from one generation to the next."""

    async def relocate() -> tuple[int, Reach] | None:
        nonlocal generation
        if (newest := (await _of_the_same_database(generation))[-1]) == generation:
            return None
        generation = newest
        return newest.hosts, newest.reach

    router = Router(
        generation.hosts, generation.reach, resend_seconds=settings.resend_seconds, relocate=relocate
    )
    try:
        yield router
    finally:
        router.close()


@asynccontextmanager
async def joined(settings: Settings) -> AsyncIterator[Router]:
    found = await _complete(settings.name)
    if not found:
        raise Unavailable(
            f"The cluster has no hosts named {settings.name!r}. Run turnledger serve on it first."
        )
    async with routed(found[0], settings) as router:
        yield router


@asynccontextmanager
async def deployed(app: App, given: Settings, url: str) -> AsyncIterator[Router]:
    """The hosts stay after this call only if Ray and the database do."""
    settings = given.model_copy(update={"database_url": url})
    if given.database_url is None and len(await asyncio.to_thread(live_nodes)) > 1:
        raise SetupError("The embedded database cannot be reached from other nodes. Give a database URL.")
    if given.ray_address is None:
        generation = Generation(f"{given.name}-{uuid4().hex[:8]}", 1, given.hosts, "own")
        await _start(HostMaker(app, settings, generation))
    else:
        generation = await _replace_hosts(app, settings, url)
    supervisor = asyncio.create_task(_supervise(generation, url, given.lease_seconds))
    try:
        async with routed(generation, settings) as router:
            yield router
    finally:
        supervisor.cancel()
        await asyncio.wait([supervisor])
        shared = given.ray_address is not None
        if not shared or (
            given.database_url is None and await _of_the_same_database(generation) == [generation]
        ):
            await retire(generation.namespace)


async def _start(maker: HostMaker, release: dict[str, str] | None = None) -> None:
    handles: list[Any] = []
    making = asyncio.ensure_future(
        asyncio.to_thread(handles.extend, map(maker.start, range(maker.generation.hosts)))
    )
    try:
        await asyncio.shield(making)
        await until_ready(handles, release)
    except BaseException:
        # Hosts are detached, so one that is made after a cancellation would stay on the cluster.
        await asyncio.wait([making])
        await end(handles, seconds=2)
        await _until_unlisted(maker.generation.namespace, {maker.generation})
        raise


async def _until_unlisted(namespace: str, ended: set[Generation]) -> None:
    """Ray frees a killed actor's name a moment later, and the next start must not find it."""
    with suppress(RayError, TimeoutError):
        async with asyncio.timeout(10):
            while ended & (await asyncio.to_thread(generations, namespace)).keys():
                await asyncio.sleep(0.02)


async def _replace_hosts(app: App, settings: Settings, url: str) -> Generation:
    """The old hosts serve until the new ones are ready, and go on serving if those do not start."""
    async with on_a_thread(deploying(url)) as deployment:
        database, older = deployment.id[:8], await asyncio.to_thread(generations, settings.name)
        if any(generation.database != database for generation in older):
            raise SetupError(
                f"The hosts named {settings.name!r} on this cluster serve another database. "
                "Set TURNLEDGER_NAME to another name, or end them with turnledger stop."
            )
        hosts, nodes = settings.hosts, len(await asyncio.to_thread(live_nodes))
        if "hosts" not in settings.model_fields_set:
            hosts = deployment.hosts or hosts * nodes
        number = max((generation.number for generation in older), default=0) + 1
        maker = HostMaker(app, settings, Generation(settings.name, number, hosts, database))
        await _start(maker, await asyncio.to_thread(sources, app) if nodes > 1 else None)
        if "hosts" in settings.model_fields_set:
            await asyncio.to_thread(deployment.remember, hosts)
        await retire(settings.name, keep=maker.generation)
    return maker.generation


async def retire(namespace: str, keep: Generation | None = None) -> int:
    """Drains and ends a deployment's hosts, and returns their number."""
    found = {g: hosts for g, hosts in (await asyncio.to_thread(generations, namespace)).items() if g != keep}

    retired = []
    for generation, hosts in found.items():
        for index in hosts:
            with suppress(ValueError):  # Another process has ended it meanwhile.
                retired.append(await asyncio.to_thread(generation.handle, index))
    await end(retired)
    await _until_unlisted(namespace, set(found))
    return len(retired)


@dataclass(frozen=True)
class _Supervised:
    generation: Generation
    index: int

    @property
    def name(self) -> str:
        return heartbeat_name(self.generation, self.index)

    async def ping(self) -> None:
        # While a host restarts, Ray answers with an error. One that has no name any more was retired.
        with suppress(RayError, ValueError):
            await (await asyncio.to_thread(self.generation.handle, self.index)).ping.remote()

    async def replace(self) -> None:
        with suppress(ValueError):
            await asyncio.to_thread(lambda: ray.kill(self.generation.handle(self.index), no_restart=False))


async def _supervise(generation: Generation, url: str, lease_seconds: float) -> None:
    """Watches whichever generation serves, since the process that started a later one may have left."""
    while True:
        hosts = [_Supervised(generation, index) for index in range(generation.hosts)]
        watching = asyncio.create_task(supervise(url, hosts, lease_seconds))
        try:
            while (serving := (await _of_the_same_database(generation))[0]) == generation:
                await asyncio.sleep(LOOK_SECONDS)
            generation = serving
        finally:
            watching.cancel()
            await asyncio.wait([watching])
