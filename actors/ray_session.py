"""This process's connection to Ray: a quiet embedded instance, or a cluster named by its address.

Settings are applied on entry and undone on exit, so it does not matter who imported Ray first.
"""

import atexit
import logging
import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants, services
from ray._private.node import Node
from ray._private.resource_and_label_spec import ResourceAndLabelSpec
from ray._raylet import AuthenticationTokenLoader, Config, persist_port  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError
from ray.job_config import JobConfig

from turnledger.actors.ray_keeper import kept_group
from turnledger.domain.errors import SetupError, TurnledgerError, Unavailable

# Ray starts one worker for each CPU that it is told of. The number limits nothing that asks for no CPU.
EMBEDDED_CPUS = 2
OBJECT_STORE_BYTES = 200 * 1024 * 1024
CONNECT_SECONDS = 4
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
HTTP2_SETTINGS = b"\x04"

SYSTEM_CONFIG = {
    "enable_metrics_collection": False,
    # Workers stay in the process group that the keeper ends.
    "process_group_cleanup_enabled": False,
    "task_events_report_interval_ms": 0,
    # Ray treats its workers as batch jobs, which any other program would starve.
    "worker_niceness": 0,
    # A frozen host cannot leave in order, and Ray would wait five seconds for it to.
    "kill_worker_timeout_milliseconds": 500,
    # Other programs that fill the memory or the disk are no reason to kill hosts or to warn.
    "memory_monitor_refresh_ms": 0,
    "local_fs_capacity_threshold": 1.0,
}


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
                    _on_own_thread(_embedded() if address is None else _cluster(address))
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


@contextmanager
def _embedded() -> Iterator[None]:
    environment = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_REDIS_ADDRESS": None,
        "RAY_GCS_SERVER_PORT": None,
    }
    with ExitStack() as stack:
        try:
            group, temp_dir = stack.enter_context(kept_group())
            stack.enter_context(_settings(environment, loopback=True))
            start_raylet = _not_waiting_for_agents(stack.enter_context(_reserved_port()))
            stack.callback(ray.shutdown, wait_for_processes=True)
            with (
                _replaced(services, "ConsolePopen", partial(_spawn, group)),
                _replaced(Node, "start_raylet", start_raylet),
                # On macOS, Ray's own reaper would take this process out of the terminal's reach.
                _replaced(Node, "start_reaper_process", _returning(None)),
                # The dashboard process asks cloud metadata addresses where it runs, even when switched off.
                _replaced(Node, "start_api_server", _returning(None)),
                _replaced(Node, "start_monitor", _returning(None)),
                # So does the search for accelerators, on a machine that seems to have one.
                _replaced(ResourceAndLabelSpec, "_get_current_node_accelerator", _returning((None, 0))),
            ):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    num_cpus=EMBEDDED_CPUS,
                    object_store_memory=OBJECT_STORE_BYTES,
                    logging_level=logging.ERROR,
                    # Hosts import the application from wherever this process did.
                    job_config=JobConfig(_py_driver_sys_path=[os.path.abspath(entry) for entry in sys.path]),
                    _temp_dir=str(temp_dir),
                    _system_config=dict(SYSTEM_CONFIG),
                )
        except Exception as error:
            raise SetupError(
                f"The embedded Ray did not start: {error} On a busy machine, try again."
            ) from error
        yield


@contextmanager
def _reserved_port() -> Iterator[int]:
    """Bound and not listening, so the system gives it only to a program that asks for it by number."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("", 0))
        yield holder.getsockname()[1]


def _not_waiting_for_agents(runtime_env_port: int) -> Callable[..., None]:
    """A raylet aborts unless its two Python agents name their ports soon, and a busy machine is slow."""
    original = Node.start_raylet

    def start_raylet(node: Any, *args: Any, **options: Any) -> None:
        for unused in ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port"):
            persist_port(node.get_session_dir_path(), node.node_id, unused, -1)
        node._ray_params.runtime_env_agent_port = runtime_env_port
        original(node, *args, **options)

    return start_raylet


def _spawn(group: int, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    options["stdin"] = options.get("stdin") or subprocess.DEVNULL
    return subprocess.Popen(command, process_group=group, **options)


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            if address == "auto":
                address = services.get_ray_address_from_environment(address, None)
            stack.enter_context(_settings({}, loopback=_probe(address) in ("127.0.0.1", "::1")))
            stack.callback(ray.shutdown)
            ray.init(address=address, logging_level=logging.ERROR)
        except Exception as error:
            raise _connection_error(address, error) from error
        yield


def _probe(address: str) -> str:
    """Return the IP address at which a gRPC server answers. Ray itself would keep trying for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    host, port = parts.hostname, parts.port or (10001 if parts.scheme == "ray" else None)
    if not host or not port or parts.scheme not in ("", "ray"):
        raise ValueError("write the address as HOST:PORT, ray://HOST:PORT or auto")
    with socket.create_connection((host, port), timeout=CONNECT_SECONDS) as connection:
        if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
            connection.sendall(HTTP2_PREFACE)
            if connection.recv(9)[3:4] != HTTP2_SETTINGS:
                raise ConnectionError("another kind of server uses that port")
        return str(connection.getpeername()[0])


def _connection_error(address: str, error: Exception) -> TurnledgerError:
    if isinstance(error, AuthenticationError):
        return SetupError(
            f"The Ray cluster at {address} needs its token. Set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH, "
            "or RAY_AUTH_MODE=disabled if the cluster runs without one."
        )
    if isinstance(error, OSError):
        return Unavailable(
            f"No Ray cluster answers at {address} ({error.__cause__ or error}). "
            "Check --ray-address, or leave it out to use the embedded Ray."
        )
    return SetupError(f"Cannot join a Ray cluster at {address!r}: {error}")


@contextmanager
def _settings(environment: Mapping[str, str | None], *, loopback: bool) -> Iterator[None]:
    """Ray's child processes read the environment. This process read it on import, and has to be told."""
    environment = {
        # Under `uv run`, Ray would upload the working folder and build a second environment.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        # Ray sets this one and never puts it back.
        "PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT"),
        **environment,
    }
    before = {name: os.environ.get(name) for name in environment}
    with (
        _replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        # Otherwise Ray turns a loopback address into the machine's network address.
        _replaced(ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER and not loopback),
        # Ray's handler answers SIGTERM with a stack dump, in place of the application's own handler.
        _replaced(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        try:
            _apply(environment)
            yield
        finally:
            _apply(before)


def _apply(environment: Mapping[str, str | None]) -> None:
    for name, value in environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _returning(result: object) -> Callable[..., object]:
    return lambda *_, **__: result
