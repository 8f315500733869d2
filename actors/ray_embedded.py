"""Starts a private Ray that listens on loopback and contacts nobody."""

import logging
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import ray
from ray._private import services
from ray._private.node import Node
from ray._private.resource_and_label_spec import ResourceAndLabelSpec
from ray._raylet import persist_port  # type: ignore[attr-defined]
from ray.job_config import JobConfig

from turnledger.actors.ray_keeper import kept_group
from turnledger.actors.ray_settings import ray_settings, replaced
from turnledger.domain.errors import SetupError

# Ray starts one worker for each CPU that it is told of. The number limits nothing that asks for no CPU.
EMBEDDED_CPUS = 2
OBJECT_STORE_BYTES = 200 * 1024 * 1024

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
def embedded_ray() -> Iterator[None]:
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
            stack.enter_context(ray_settings(environment, loopback=True))
            start_raylet = _not_waiting_for_agents(stack.enter_context(_reserved_port()))
            stack.callback(ray.shutdown, wait_for_processes=True)
            with (
                replaced(services, "ConsolePopen", partial(_spawn, group)),
                replaced(Node, "start_raylet", start_raylet),
                # On macOS, Ray's own reaper would take this process out of the terminal's reach.
                replaced(Node, "start_reaper_process", _returning(None)),
                # The dashboard process asks cloud metadata addresses where it runs, even when switched off.
                replaced(Node, "start_api_server", _returning(None)),
                replaced(Node, "start_monitor", _returning(None)),
                # So does the search for accelerators, on a machine that seems to have one.
                replaced(ResourceAndLabelSpec, "_get_current_node_accelerator", _returning((None, 0))),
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


def _returning(result: object) -> Callable[..., object]:
    return lambda *_, **__: result
