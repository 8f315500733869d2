"""An opt-in record of each turn from message to reply, one JSON object a line. It holds users' text."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_json

from turnledger.domain.errors import SetupError
from turnledger.domain.turns import Turn

log = logging.getLogger("turnledger")


@dataclass(frozen=True)
class Trace:
    path: Path

    def check(self) -> None:
        try:
            self._append(b"")
        except OSError as error:
            raise SetupError(f"Cannot write the trace to {self.path}: {error.strerror}.") from None

    def write(self, turn: Turn, kind: str, **parts: object) -> None:
        line = {"kind": kind, "turn": turn.id, "conversation": turn.conversation, **parts}
        try:
            self._append(to_json(line, inf_nan_mode="strings") + b"\n")
        except OSError as error:
            log.error("Turn %s: a line of its trace was lost: %s", turn.id, error.strerror)

    def _append(self, data: bytes) -> None:
        # One write to a file opened for appending, so that the lines of several hosts never mix.
        with open(
            self.path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)
        ) as file:
            file.write(data)
