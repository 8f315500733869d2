"""Rows to values and back."""

from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from turnledger.domain.cards import StoredCard
from turnledger.domain.commands import Command
from turnledger.domain.plan import Memory

_ERASABLE = {"arguments", "facts"}
_NOT_IN_HEADER = {"id", *_ERASABLE}
NO_MEMORY = Memory()


def command_row(command: Command) -> dict[str, Any]:
    dump = command.__pydantic_serializer__.to_json
    return {
        "id": command.id,
        "header": dump(command, exclude=_NOT_IN_HEADER, exclude_defaults=True).decode(),
        "body": dump(command, include=_ERASABLE, exclude_defaults=True).decode(),
    }


def read_command(command_id: str, header: str, body: str | None) -> Command:
    return Command.model_validate({"id": command_id, **from_json(header), **from_json(body or "{}")})


def read_cards(texts: Iterable[str]) -> list[StoredCard]:
    return [read_card(text) for text in texts]


def read_card(text: str) -> StoredCard:
    try:
        return StoredCard.model_validate_json(text)
    except ValidationError:
        return StoredCard.model_validate_json(to_json(from_json(text) | {"body": None}))


def read_memory(text: str | None) -> Memory:
    return Memory.model_validate_json(text) if text else NO_MEMORY


def same_json(one: str, other: str) -> bool:
    return one == other or bool(from_json(one) == from_json(other))
