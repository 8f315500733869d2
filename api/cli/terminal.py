"""Writes to the terminal. Stored text stays text: it is never markup, and never an escape sequence."""

import re

from rich.console import Console
from rich.text import Text

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROL.sub("\ufffd", str(text)), style=style)


def output() -> Console:
    return Console(highlight=False)


def errors() -> Console:
    return Console(stderr=True, highlight=False, soft_wrap=True)
