"""A clock that moves only when a test moves it."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from weakref import finalize

from turnledger.domain.errors import InvalidInput


class Clock:
    """For `App(clock=...)`. Its pickled copies on this machine, as in Ray hosts, move with it."""

    def __init__(self, now: datetime = datetime(2030, 1, 1, 12, tzinfo=UTC)) -> None:
        if now.tzinfo is None:
            raise InvalidInput("A clock's time needs a time zone, as in datetime(2030, 1, 1, tzinfo=UTC).")
        self._now = now.astimezone(UTC)
        self._file: Path | None = None

    def __call__(self) -> datetime:
        if self._file:
            with suppress(FileNotFoundError):  # A copy that outlives the original stands still.
                self._now = datetime.fromisoformat(self._file.read_text(encoding="ascii"))
        return self._now

    def advance(self, by: timedelta = timedelta(), **units: float) -> datetime:
        """Takes a timedelta, or its keywords: `clock.advance(hours=25)`."""
        self._now = self() + by + timedelta(**units)
        self._share()
        return self._now

    def __getstate__(self) -> dict[str, Any]:
        if self._file is None:
            folder = TemporaryDirectory(prefix="turnledger-clock-")
            finalize(self, folder.cleanup)
            self._file = Path(folder.name, "now")
            self._share()
        return vars(self)

    def _share(self) -> None:
        if self._file and self._file.parent.is_dir():
            # Written aside and renamed, so that no copy reads half of it.
            draft = self._file.with_name("next")
            draft.write_text(self._now.isoformat(), encoding="ascii")
            draft.replace(self._file)
