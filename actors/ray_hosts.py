"""Hosts as named, detached, restartable Ray actors."""

import asyncio
import os
import pickle
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import ray
from ray.cloudpickle import dumps
from ray.exceptions import RayError

from turnledger.actors.channel import Exchange, Message, Request
from turnledger.actors.host import DRAIN_SECONDS, Host
from turnledger.actors.placement import Router
from turnledger.actors.settings import Settings
from turnledger.domain.app import App
from turnledger.domain.errors import SetupError, TurnledgerError
from turnledger.recovery.supervisor import supervise

NAMESPACE = "turnledger"
START_SECONDS = 120


def host_name(index: int) -> str:
    return f"host-{index}"


class RayHost:
    """Ray runs the constructor again after a crash. The host starts beside it, so that pings are answered."""

    def __init__(self, app: bytes, settings: Settings, index: int, namespace: str) -> None:
        self._app = app
        self._index = index
        self._reach = partial(reach, namespace)
        self._settings = settings
        self._host: Host | None = None
        self._name = f"{namespace}/{host_name(index)}"
        self._starting = asyncio.Lock()
        self._start = asyncio.create_task(self._started())
        # A start that fails is tried again by the next call, whose caller gets the error.
        self._start.add_done_callback(asyncio.Task.exception)

    async def _started(self) -> Host:
        async with self._starting:
            if self._host is None:
                app = await asyncio.to_thread(pickle.loads, self._app)
                host = Host(app, self._settings, self._index, self._reach, self._name)
                await host.start()
                self._host = host
        return self._host

    async def exchange(self, channel: str, requests: list[Request]) -> tuple[str, list[Message]]:
        return await (self._host or await self._started()).exchange(channel, requests)

    async def describe(self) -> dict[str, Any]:
        await self._started()
        return {"pid": os.getpid(), "hosts": self._settings.hosts}

    async def ping(self) -> None:
        """An answer shows that the event loop runs."""

    async def stop(self) -> None:
        if self._host:
            await self._host.stop()


def reach(namespace: str, index: int) -> Exchange:
    """Looks the host up by name again after any failure, since it may have been replaced."""
    handle: Any = None

    async def exchange(channel: str, requests: list[Request]) -> tuple[str, list[Message]]:
        nonlocal handle
        try:
            handle = handle or await asyncio.to_thread(ray.get_actor, host_name(index), namespace)
            answer: tuple[str, list[Message]] = await handle.exchange.remote(channel, requests)
        except BaseException:
            handle = None
            raise
        return answer

    return exchange


class RayHosts:
    def __init__(self, app: App, settings: Settings, namespace: str) -> None:
        try:
            self._app = dumps(app)  # type: ignore[no-untyped-call]
        except Exception as error:
            raise SetupError(
                f"The App cannot be sent to the hosts: {error}. "
                "Open connections and locks on first use, not at import."
            ) from error
        self._settings = settings
        self.namespace = namespace

    def ensure(self, index: int) -> Any:
        options = {
            "num_cpus": 0,
            "max_restarts": -1,
            "max_concurrency": 10_000,
            "scheduling_strategy": "SPREAD",
        }
        named = {
            "name": host_name(index),
            "namespace": self.namespace,
            "lifetime": "detached",
            "get_if_exists": True,
        }
        actor: Any = ray.remote(RayHost)
        return actor.options(**options, **named).remote(self._app, self._settings, index, self.namespace)


@dataclass(frozen=True)
class SupervisedHost:
    hosts: RayHosts
    index: int

    @property
    def name(self) -> str:
        return f"{self.hosts.namespace}/{host_name(self.index)}"

    async def ping(self) -> None:
        """Makes the host anew if it is gone for good. While it restarts, Ray answers with an error."""
        with suppress(RayError):
            await (await asyncio.to_thread(self.hosts.ensure, self.index)).ping.remote()

    async def replace(self) -> None:
        handle = await asyncio.to_thread(self.hosts.ensure, self.index)
        await asyncio.to_thread(ray.kill, handle, no_restart=False)


@asynccontextmanager
async def supervised(hosts: RayHosts, settings: Settings) -> AsyncIterator[None]:
    assert settings.database_url is not None
    each = [SupervisedHost(hosts, index) for index in range(settings.hosts)]
    supervisor = asyncio.create_task(supervise(settings.database_url, each, settings.lease_seconds))
    try:
        yield
    finally:
        supervisor.cancel()
        await asyncio.wait([supervisor])


@asynccontextmanager
async def ray_hosts(app: App, settings: Settings) -> AsyncIterator[Router]:
    """On an embedded Ray the hosts are this call's own, and end with it."""
    own = settings.ray_address is None
    hosts = RayHosts(app, settings, f"{NAMESPACE}-{uuid4().hex}" if own else NAMESPACE)
    handles = [await asyncio.to_thread(hosts.ensure, index) for index in range(settings.hosts)]
    router = Router(settings.hosts, partial(reach, hosts.namespace), resend_seconds=settings.resend_seconds)
    try:
        try:
            async with asyncio.timeout(START_SECONDS):
                await asyncio.gather(*(handle.describe.remote() for handle in handles))
        except (RayError, TimeoutError) as error:
            if isinstance(cause := getattr(error, "cause", None), TurnledgerError):
                raise cause from None
            raise SetupError(
                f"A host did not start: {str(error).strip().splitlines()[-1:] or 'timed out'}"
            ) from error
        async with supervised(hosts, settings):
            yield router
    finally:
        router.close()
        if own:
            with suppress(RayError, TimeoutError):
                async with asyncio.timeout(DRAIN_SECONDS + 2):
                    await asyncio.gather(*(handle.stop.remote() for handle in handles))
            for handle in handles:
                ray.kill(handle)
