"""Each test runs its own driver process, since a process has only one connection to Ray."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

# Loaded by every Python process of the test: records and stops what would leave the machine.
GUARD = """
import ipaddress, os, sys

def note(file, line):
    with open(os.path.join(os.path.dirname(__file__), file), "a") as log:
        print(line, file=log)

def is_local(host):
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in (None, "localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback

def guard(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = args[0]
    else:
        return
    if not is_local(host):
        note("outbound", f"{event} {host}")
        raise OSError("outbound request")

sys.addaudithook(guard)
note("guarded", os.getpid())
"""

SLOW_AGENTS = """
import os, sys, time
if any(word.endswith(("agent.py", "agent/main.py")) for word in sys.orig_argv):
    while not os.path.exists(os.path.join(os.path.dirname(__file__), "started")):
        time.sleep(0.05)
"""

# Ray comes first, as in an application that uses it too.
PRELUDE = """
import asyncio, json, os, signal, sys, threading, time
import ray
from turnledger.actors.ray_session import ray_session
from turnledger.domain.errors import TurnledgerError

@ray.remote(num_cpus=0)
class Host:
    def run(self, function):
        return function()

def detached():
    host = Host.options(name="host", namespace="test", lifetime="detached", get_if_exists=True).remote()
    ray.get(host.run.remote(os.getpid))
    return host

def report(**more):
    node = ray._private.worker._global_node
    temp, token = os.path.dirname(node.temp_dir), os.environ["RAY_AUTH_TOKEN"]
    facts = {"address": node.gcs_address, "temp": temp, "token": token}
    print(json.dumps(facts | more), flush=True)

def attempt(address):
    try:
        with ray_session(address):
            print(ray.get(detached().run.remote(os.getpid)))
    except TurnledgerError as error:
        print(error.code, error)
"""


@pytest.fixture
def drive(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(GUARD)
    (tmp_path / "home").mkdir()
    (tmp_path / "outbound").touch()
    drivers = []

    def start(script, **variables):
        env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        env |= {"PYTHONPATH": str(tmp_path), "HOME": str(tmp_path / "home"), **variables}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
        drivers.append(
            subprocess.Popen(command, env=env, cwd=tmp_path, text=True, start_new_session=True, **pipes)
        )
        return drivers[-1]

    yield start
    for driver in drivers:
        with driver:
            driver.kill()


def read_report(driver):
    line = driver.stdout.readline()
    assert line, driver.stderr.read()
    return json.loads(line)


def finish(driver):
    output, errors = driver.communicate(timeout=60)
    assert driver.returncode == 0, errors
    return output.splitlines()


def family(driver):
    process = psutil.Process(driver.pid)
    return [process, *process.children(recursive=True)]


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def is_loopback(endpoint):
    return ipaddress.ip_address(endpoint.ip.removeprefix("::ffff:")).is_loopback


def test_embedded_ray_is_private_silent_and_leaves_nothing(drive, tmp_path):
    driver = drive(
        """
        with ray_session(None):
            host = detached()
            ray.get(host.run.remote(lambda: print("from the host", file=sys.stderr)))
            # Only the event, with no socket: it shows that the guard would catch a host's request.
            ray.wait([host.run.remote(lambda: sys.audit("socket.getaddrinfo", "canary.invalid"))])
            report()
            sys.stdin.read()
        """,
        RAY_ADDRESS="127.0.0.1:9",
        RAY_AUTH_MODE="disabled",
    )
    facts = read_report(driver)
    assert "from the host" in driver.stderr.readline()
    refused = drive(f"attempt({facts['address']!r})", RAY_AUTH_MODE="disabled")
    assert finish(refused)[-1].startswith("setup_error The Ray cluster at")

    processes = family(driver)
    sockets = [connection for process in processes for connection in process.net_connections()]
    assert sum(connection.status == psutil.CONN_LISTEN for connection in sockets) >= 4
    assert [end for c in sockets for end in (c.laddr, c.raddr) if end and not is_loopback(end)] == []
    pythons = {process.pid for process in processes if process.name() not in ("gcs_server", "raylet")}
    # The keeper runs without site packages, and imports no network module.
    pythons -= {process.pid for process in processes if "-S" in process.cmdline()}
    assert pythons <= set(map(int, (tmp_path / "guarded").read_text().split()))
    assert not any("dashboard.py" in " ".join(process.cmdline()) for process in processes)
    assert Path(facts["temp"]).stat().st_mode & 0o077 == 0

    assert driver.communicate(timeout=60) == ("", "")
    assert driver.returncode == 0
    assert (tmp_path / "outbound").read_text() == "socket.getaddrinfo canary.invalid\n"
    assert alive(processes) == []
    assert not Path(facts["temp"]).exists()
    assert list((tmp_path / "home").iterdir()) == []


def test_the_start_does_not_wait_for_agents_that_a_busy_machine_holds_up(drive, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SLOW_AGENTS)
    driver = drive("""
        with ray_session(None):
            detached()
            open("started", "w").close()
            read = ray.remote(runtime_env={"env_vars": {"AGENT": "came"}})(lambda: os.environ["AGENT"])
            print(ray.get(read.remote()))
    """)
    assert finish(driver) == ["came"]


def test_sessions_nest_repeat_and_outlive_the_thread_that_entered(drive):
    driver = drive("""
        def state():
            return dict(os.environ), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

        before = state()
        first, second = ray_session(None), ray_session(None)
        threads = [threading.Thread(target=session.__enter__) for session in (first, second)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        pid = ray.get(detached().run.remote(os.getpid))
        first.__exit__(None, None, None)
        assert ray.get(detached().run.remote(os.getpid)) == pid
        asyncio.run(asyncio.to_thread(second.__exit__, None, None, None))
        assert not ray.is_initialized()
        with ray_session(None):
            assert ray.get(detached().run.remote(os.getpid)) != pid
        assert state() == before, set(os.environ.items()) ^ set(before[0].items())
        print("done")
    """)
    assert finish(driver) == ["done"]


def test_a_cluster_is_joined_by_address_or_reused_and_is_left_running(drive):
    owner = drive("""
        with ray_session(None):
            report(host=ray.get(detached().run.remote(os.getpid)))
            sys.stdin.read()
    """)
    facts = read_report(owner)
    guest = drive(
        f"""
        attempt({facts["address"]!r})
        assert not ray.is_initialized()
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        ray.init({facts["address"]!r})
        attempt(None)
        assert ray.is_initialized()
        """,
        RAY_AUTH_TOKEN=facts["token"],
    )
    assert finish(guest) == [str(facts["host"])] * 2
    assert finish(owner) == []


def test_an_address_without_a_cluster_gives_a_typed_error(drive):
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in (closed, silent)]
        addresses += ["local", "", "127.0.0.1:port", "http://127.0.0.1:8265"]
        lines = finish(drive(f"for address in {addresses}: attempt(address)", RAY_AUTH_TOKEN="any"))
    assert [line.split()[0] for line in lines] == ["unavailable"] * 2 + ["setup_error"] * 4


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=lambda ending: ending.name)
def test_a_signal_to_the_group_lets_the_driver_use_its_hosts_while_it_shuts_down(drive, ending):
    driver = drive("""
        async def main():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
            session = ray_session(None)
            await asyncio.to_thread(session.__enter__)
            host = detached()
            try:
                report()
                await asyncio.sleep(60)
            except asyncio.CancelledError:
                await asyncio.sleep(0.3)
                print(await host.run.remote(lambda: "still here"))
            finally:
                await asyncio.to_thread(session.__exit__, None, None, None)

        asyncio.run(main())
    """)
    facts, processes = read_report(driver), family(driver)
    os.killpg(driver.pid, ending)
    assert driver.communicate(timeout=60) == ("still here\n", "")
    assert alive(processes) == []
    assert not Path(facts["temp"]).exists()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_a_killed_driver_leaves_nothing(drive, ending):
    driver = drive("""
        with ray_session(None):
            detached().run.remote(lambda: time.sleep(60))
            report()
            sys.stdin.read()
    """)
    folder, processes = Path(read_report(driver)["temp"]), family(driver)
    driver.send_signal(ending)
    assert driver.wait(timeout=60) == -ending
    deadline = time.monotonic() + 10
    while (alive(processes) or folder.exists()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert alive(processes) == []
    assert not folder.exists()
    assert driver.stderr.read() == ""
