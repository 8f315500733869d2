"""Hosts as named, detached, restartable Ray actors."""

import asyncio
import gc
import pickle
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, ClassVar, NamedTuple

import ray
from ray import cloudpickle
from ray.exceptions import RayError
from ray.util import get_node_ip_address
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from turnledger.actors.channel import Exchange, HostLost, Message, Request
from turnledger.actors.cluster_host import NO_SHARE, ClusterHost
from turnledger.actors.host import DRAIN_SECONDS
from turnledger.actors.release import differing, sources
from turnledger.actors.settings import Settings
from turnledger.domain.app import App
from turnledger.domain.errors import SetupError, TurnledgerError

dumps: Callable[[object], bytes] = cloudpickle.dumps

START_SECONDS = 120
# Ray places an actor that asks for nothing at random, whatever its strategy. So each asks for one byte.
_OPTIONS = {"num_cpus": 0, "memory": 1, "max_concurrency": 10_000, "enable_task_events": False}
_NAME = re.compile(r"host-(\d+)-of-(\d+)-generation-(\d+)-(\w+)")


class Generation(NamedTuple):
    """One set of hosts, started together on one version of the code. Their names say all of this."""

    namespace: str
    number: int
    hosts: int
    database: str

    def name(self, index: int) -> str:
        return f"host-{index}-of-{self.hosts}-generation-{self.number}-{self.database}"

    def handle(self, index: int) -> Any:
        return ray.get_actor(self.name(index), self.namespace)

    def reach(self, index: int) -> Exchange:
        """Looks the host up by name again after any failure, since it may have been replaced."""
        handle: Any = None

        async def exchange(channel: str, requests: list[Request]) -> tuple[str, list[Message]]:
            nonlocal handle
            try:
                handle = handle or await asyncio.to_thread(self.handle, index)
                return await _exchange(handle, channel, requests)
            except BaseException:
                handle = None
                raise

        return exchange


async def _exchange(handle: Any, channel: str, requests: list[Request]) -> tuple[str, list[Message]]:
    """As bytes, which Ray passes on as they are. Its own serializer adds a sixth to the cost of a call."""
    answer: tuple[str, list[Message]] = pickle.loads(await handle.exchange.remote(dumps((channel, requests))))
    return answer


def generations(namespace: str) -> dict[Generation, list[int]]:
    """The hosts that exist, oldest generation first."""
    found: dict[Generation, list[int]] = {}
    actors: Any = ray.util.list_named_actors(all_namespaces=True)
    for actor in actors:
        if actor["namespace"] == namespace and (name := _NAME.fullmatch(actor["name"])):
            found.setdefault(Generation(namespace, int(name[3]), int(name[2]), name[4]), []).append(
                int(name[1])
            )
    return dict(sorted(found.items()))


class RayHost:
    """Ray runs the constructor again after a crash. The host starts beside it, so that pings are answered."""

    # In the class, which Ray keeps. A large constructor argument would die with the process that gave it.
    app: ClassVar[bytes]

    def __init__(self, settings: Settings, generation: Generation, index: int) -> None:
        self._settings = settings
        self._generation = generation
        self._index = index
        self._host: ClusterHost | None = None
        self._starting = asyncio.Lock()
        self._start = asyncio.create_task(self._started())
        # A start that fails is tried again by the next call, whose caller gets the error.
        self._start.add_done_callback(asyncio.Task.exception)

    async def _started(self) -> ClusterHost:
        async with self._starting:
            if self._host is None:
                app, generation = await asyncio.to_thread(pickle.loads, self.app), self._generation
                name = heartbeat_name(generation, self._index)
                host = ClusterHost(app, self._settings, self._index, generation.reach, name, self._dedicate)
                await host.start()
                # By default the collector walks the turns in flight again and again.
                gc.freeze()
                gc.set_threshold(50_000, 10, 10)
                self._host = host
        return self._host

    @asynccontextmanager
    async def _dedicate(self) -> AsyncIterator[Exchange]:
        """An actor that dies with this one."""
        actor = _actor_class(self.app).options(**_OPTIONS, scheduling_strategy="SPREAD")
        handle = await asyncio.to_thread(actor.remote, self._settings, self._generation, NO_SHARE)
        try:
            try:
                await until_ready([handle])
            except SetupError as error:
                raise HostLost(str(error)) from error
            yield partial(_exchange, handle)
        finally:
            await end([handle], seconds=2)

    async def exchange(self, sent: bytes) -> bytes:
        return dumps(await (self._host or await self._started()).exchange(*pickle.loads(sent)))

    async def ready(self) -> None:
        await self._started()

    async def check_release(self, wanted: dict[str, str]) -> None:
        own = await asyncio.to_thread(sources, (await self._started()).services.app)
        if modules := differing(wanted, own):
            node = get_node_ip_address()  # type: ignore[no-untyped-call]
            raise SetupError(
                f"The node {node} has other code than this process in "
                f"{', '.join(modules[:5])}. Start again once every node has the same release.",
                code="release_differs",
            )

    async def ping(self) -> None:
        """An answer shows that the event loop runs."""

    async def drain(self) -> None:
        if self._host:
            await self._host.drain()

    async def stop(self) -> None:
        if self._host:
            await self._host.stop()


def heartbeat_name(generation: Generation, index: int) -> str:
    return (
        f"{generation.namespace}/{'dedicated' if index == NO_SHARE else f'host-{index}'}.{generation.number}"
    )


def _actor_class(app: bytes) -> Any:
    return ray.remote(type("RayHost", (RayHost,), {"app": app}))


def live_nodes() -> list[str]:
    nodes: Any = ray.nodes()  # type: ignore[no-untyped-call]
    return sorted(node["NodeID"] for node in nodes if node["Alive"])


class HostMaker:
    def __init__(self, app: App, settings: Settings, generation: Generation) -> None:
        try:
            self._class = _actor_class(dumps(app))
        except Exception as error:
            raise SetupError(
                f"The App cannot be sent to the hosts: {error}. "
                "Open connections and locks on first use, not at import."
            ) from error
        self._settings = settings.model_copy(update={"hosts": generation.hosts})
        self.generation = generation

    def start(self, index: int) -> Any:
        """Hosts go round the nodes. One whose node is lost restarts on another."""
        nodes, generation = live_nodes(), self.generation
        actor = self._class.options(
            **_OPTIONS,
            max_restarts=-1,
            scheduling_strategy=NodeAffinitySchedulingStrategy(nodes[index % len(nodes)], soft=True),
            name=generation.name(index),
            namespace=generation.namespace,
            lifetime="detached",
        )
        return actor.remote(self._settings, generation, index)


async def until_ready(handles: Sequence[Any], release: dict[str, str] | None = None) -> None:
    try:
        async with asyncio.timeout(START_SECONDS):
            await asyncio.gather(*(handle.ready.remote() for handle in handles))
            if release:
                await asyncio.gather(*(handle.check_release.remote(release) for handle in handles))
    except TimeoutError:
        raise SetupError(f"A host did not start within {START_SECONDS} s.") from None
    except RayError as error:
        if isinstance(cause := getattr(error, "cause", None), TurnledgerError):
            raise cause from None
        raise SetupError(
            f"A host did not start: {str(error).strip().splitlines()[-1]}. "
            "Every node must be able to import turnledger and the application."
        ) from error


async def end(handles: Sequence[Any], seconds: float = DRAIN_SECONDS + 2) -> None:
    """All drain before any stops, since a turn on one may commit on another."""
    try:
        for step in ("drain", "stop"):
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await asyncio.gather(
                        *(getattr(h, step).remote() for h in handles), return_exceptions=True
                    )
    finally:
        for handle in handles:
            ray.kill(handle)
