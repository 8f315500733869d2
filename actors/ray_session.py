"""This process's one connection to Ray, shared by all who need it."""

import atexit
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager

import ray

from turnledger.actors.ray_cluster import cluster_ray
from turnledger.actors.ray_embedded import embedded_ray
from turnledger.domain.errors import SetupError


@contextmanager
def ray_session(address: str | None) -> Iterator[None]:
    """Have Ray ready: the one at `address`, else the one that this process uses, else an embedded one.

    Entry and exit block for a second or two, and may happen on any threads: use `asyncio.to_thread`
    from async code. No signal handler is installed.
    """
    with _CONNECTION.used(address and address.strip()):
        yield


class _Connection:
    """Ray allows a process one connection, so its sessions have to share a count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._owned = ExitStack()
        self._addresses: set[str | None] = set()
        """The names of the instance that a session connected to. Empty if the application connected."""

    @contextmanager
    def used(self, address: str | None) -> Iterator[None]:
        with self._lock:
            if not ray.is_initialized():
                self._owned.close()
                self._owned.enter_context(
                    _on_own_thread(embedded_ray() if address is None else cluster_ray(address))
                )
                self._addresses = {None, "auto", address, ray.get_runtime_context().gcs_address}
                self._owned.callback(self._addresses.clear)
            elif self._addresses and address not in self._addresses:
                raise SetupError(
                    f"This process already uses another Ray, so it cannot join {address}. "
                    "Ray allows a process one connection."
                )
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._owned.close()


_CONNECTION = _Connection()


@contextmanager
def _on_own_thread(session: AbstractContextManager[None]) -> Iterator[None]:
    """Linux kills Ray's processes when the thread that started them ends, so that thread must be ours.

    Off the main thread, Ray also leaves the signal handlers alone, and Ctrl-C cannot cut a start in half.
    """
    started: Future[None] = Future()
    ended: Future[None] = Future()
    leave = threading.Event()

    def hold() -> None:
        try:
            with session:
                started.set_result(None)
                leave.wait()
        except BaseException as error:
            (ended if started.done() else started).set_exception(error)
        if not ended.done():
            ended.set_result(None)

    def end() -> None:
        leave.set()
        ended.result()

    threading.Thread(target=hold, name="turnledger-ray", daemon=True).start()
    atexit.register(end)
    try:
        started.result()
        yield
    finally:
        end()
        atexit.unregister(end)
