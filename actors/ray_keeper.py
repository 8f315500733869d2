"""A process group and a private folder for the embedded Ray, which end with this process however it ends.

Ray alone does not wait for its workers, and leaves its agents running when the driver is killed.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from turnledger.journal.embedded_folder import short_temp_dir

# Ray's socket paths are this much longer than the temporary folder's.
SOCKET_ROOM = 84

KEEPER = """\
import os, shutil, signal, sys, time
while os.getppid() == int(sys.argv[1]):
    time.sleep(0.1)
group = os.getpgrp()
if os.fork():
    os.wait()
else:
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    time.sleep(0.1)
    shutil.rmtree(sys.argv[2], ignore_errors=True)"""


@contextmanager
def kept_group() -> Iterator[tuple[int, Path]]:
    """Yield the group's id and the folder. Signals sent to this process's own group do not reach it."""
    folder = Path(tempfile.mkdtemp(prefix="tlray", dir=short_temp_dir(room=SOCKET_ROOM)))
    try:
        command = [sys.executable, "-I", "-S", "-c", KEEPER, str(os.getpid()), str(folder)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0) as keeper:
            try:
                # One level down, because Ray opens the folder that it is given to every user.
                yield keeper.pid, folder / "r"
            finally:
                _end(keeper.pid)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _end(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    deadline = time.monotonic() + 10
    while any(_runs_in(group, pid) for pid in psutil.pids()) and time.monotonic() < deadline:
        time.sleep(0.005)


def _runs_in(group: int, pid: int) -> bool:
    try:
        # A zombie has ended. In a container without an init process, nobody ever collects it.
        return os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False
