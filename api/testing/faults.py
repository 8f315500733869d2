"""Named crash boundaries, and a way to kill, freeze or trip whichever process reaches one first."""

import asyncio
import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args
from uuid import uuid4

from turnledger.actors.client import Client
from turnledger.domain.errors import InvalidInput, SetupError, Unavailable

Boundary = Literal[
    "after_interaction_persistence",
    "before_journal_insert",
    "after_journal_insert_before_commit",
    "after_commit_before_event_readback",
    "before_outbox_dispatch",
    "after_outbox_dispatch",
    "before_response_persistence",
]
Action = Literal["kill", "freeze", "raise"]

BOUNDARIES: tuple[Boundary, ...] = get_args(Boundary)


class InjectedFault(Unavailable):
    """What the action "raise" raises."""


@dataclass(frozen=True)
class Trap:
    """One armed fault. It fires once, however many processes reach its boundary."""

    path: Path

    @property
    def pid(self) -> int | None:
        """The process in which it fired, if it has."""
        fired = next(self.path.parent.glob(f"fired.*.{self.path.name}"), None)
        return int(fired.name.split(".")[1]) if fired else None

    async def fired(self) -> int:
        """Waits for it, and returns the process id. SIGCONT thaws a process that it froze."""
        while (pid := self.pid) is None:
            await asyncio.sleep(0.02)
        return pid


class Faults:
    """For `App(faults=...)`. Traps are files in `folder`, so they can be set while the hosts run."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder).resolve()
        self._folder.mkdir(parents=True, exist_ok=True)

    def arm(self, boundary: Boundary, action: Action = "kill") -> Trap:
        for what, given, known in (("boundary", boundary, BOUNDARIES), ("action", action, get_args(Action))):
            if given not in known:
                raise InvalidInput(f"There is no {what} {given!r}; there are: {', '.join(known)}.")
        trap = Trap(self._folder / f"{boundary}.{action}.{os.getpid()}.{uuid4().hex}")
        trap.path.touch()
        return trap

    def __call__(self, boundary: str) -> None:
        for path in self._folder.glob(f"{boundary}.*"):
            try:
                # Of all the processes that try this, one succeeds.
                path.rename(path.with_name(f"fired.{os.getpid()}.{path.name}"))
            except FileNotFoundError:
                continue
            _, action, armed_by, _ = path.name.split(".")
            if action == "raise":
                raise InjectedFault(f"A fault was injected at {boundary}.")
            if int(armed_by) == os.getpid():
                raise SetupError(f"A trap cannot {action} the process that armed it. Use start() or 'raise'.")
            os.kill(os.getpid(), signal.SIGKILL if action == "kill" else signal.SIGSTOP)
            return


async def host_pids(client: Client) -> list[int]:
    """The process id of each host, on its own machine. It waits for a host that is restarting."""
    router = client.link.router
    return list(await asyncio.gather(*(router.call(host, "pid") for host in range(len(router.channels)))))
