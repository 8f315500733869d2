"""The statements in `sql/`, by name."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any
from uuid import UUID

import orjson


@cache
def _statements() -> dict[str, bytes]:
    statements = {}
    for file in (files("turnledger.journal") / "sql").iterdir():
        _, *pieces = re.split(r"^-- name: (\w+)\n", file.read_text(encoding="utf-8"), flags=re.MULTILINE)
        for name, text in zip(pieces[::2], pieces[1::2], strict=True):
            assert name not in statements, f"two statements are named {name}"
            statements[name] = text.strip().encode()
    return statements


def sql(name: str) -> bytes:
    return _statements()[name]


def as_json(rows: Any) -> str:
    return orjson.dumps(rows).decode()


def uuid_array(ids: Iterable[str]) -> str:
    """For ids that the server made. psycopg would adapt a list item by item, in Python."""
    return "{" + ",".join(ids) + "}"


def as_uuid(text: str | None) -> str | None:
    """None for text that cannot be one of our ids, so that it reads as not found."""
    try:
        return text if isinstance(text, str) and str(UUID(text)) == text else None
    except ValueError:
        return None
