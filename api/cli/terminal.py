"""Writes to the terminal. Stored text stays text: it is never markup, and never an escape sequence."""

import re
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.text import Text

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROL.sub("\ufffd", str(text)), style=style)


@contextmanager
def unechoed() -> Iterator[None]:
    """Keeps what is typed off the screen. `getpass` would compete with the thread that reads the lines."""
    before = termios.tcgetattr(0)
    termios.tcsetattr(0, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO, *before[4:]])
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSANOW, before)


def output() -> Console:
    return Console(highlight=False)


def errors() -> Console:
    return Console(stderr=True, highlight=False, soft_wrap=True)


def progress_lines() -> Callable[[str, int], None]:
    """A line on standard error every few seconds, so quick work prints none."""
    last = monotonic()

    def tell(what: str, count: int) -> None:
        nonlocal last
        if monotonic() - last > 3:
            last = monotonic()
            errors().print(f"{count:,} {what} read", style="dim")

    return tell
