"""Small values that every layer shares."""

from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field


class Value(BaseModel):
    """A frozen value that is stored or sent as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def __eq__(self, other: object) -> bool:
        # `stored` compares each field with its default, and pydantic's own comparison is slow.
        return type(other) is type(self) and other.__dict__ == self.__dict__

    def stored(self) -> str:
        """Defaults are left out, so changing one changes the stored format."""
        return self.__pydantic_serializer__.to_json(self, exclude_defaults=True).decode()

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Money(Value):
    amount: Decimal
    currency: str = Field(pattern="^[A-Z]{3}$")


class CaseKey(NamedTuple):
    workflow: str
    id: str


class Caller(NamedTuple):
    account: str
    user: str


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def derive_id(*parts: str | int | None) -> str:
    """A UUID that depends on the parts alone. JSON keeps ("a:b", "c") apart from ("a", "b:c")."""
    h = digest(orjson.dumps(parts))
    return f"{h[:8]}-{h[8:12]}-8{h[13:16]}-8{h[17:20]}-{h[20:]}"


@lru_cache(maxsize=4096)
def stream_id(account: str, case: CaseKey) -> str:
    """Names a case's row and its stream of events."""
    return derive_id("case", account, case.workflow, case.id)
