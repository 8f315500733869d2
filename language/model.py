"""What turnledger needs from a model. Any object that fits `Model` will do."""

from dataclasses import dataclass
from typing import Any, Protocol

import orjson

from turnledger.domain.calls import Failure
from turnledger.domain.errors import TurnledgerError


@dataclass(frozen=True)
class Repair:
    """The model's last answer, and why code rejected it."""

    answer: str
    error: str


@dataclass(frozen=True)
class Request:
    """Send `instructions` as the system prompt and `message` as the user's, and enforce `schema`."""

    task: str
    instructions: str
    input_json: str
    schema_json: str
    repair: Repair | None = None
    vote: int = 1

    @property
    def input(self) -> Any:
        return orjson.loads(self.input_json)

    @property
    def schema(self) -> dict[str, Any]:
        return dict(orjson.loads(self.schema_json))

    @property
    def message(self) -> str:
        """One JSON object. An error can quote the user, so it travels as data too."""
        parts: dict[str, object] = {"input": orjson.Fragment(self.input_json)}
        if self.repair:
            parts["rejected"] = self.repair
        return orjson.dumps(parts).decode()


@dataclass(frozen=True)
class Usage:
    """None where the provider reported no figure."""

    input_tokens: int | None = None
    output_tokens: int | None = None


@dataclass(frozen=True)
class Completion:
    """A whole reply, not yet validated."""

    text: str
    usage: Usage = Usage()


class ModelFailed(TurnledgerError):
    """A call gave no whole reply. The message is logged, so it never quotes the server or the user."""

    code = "model_failed"

    def __init__(self, message: str, reason: Failure = "unavailable", usage: Usage | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.usage = usage or Usage()


class Model(Protocol):
    """It is pickled to the hosts that run turns, so it must hold no key and no open connection."""

    @property
    def provider(self) -> str: ...

    @property
    def name(self) -> str: ...

    def check(self) -> None:
        """Raises SetupError, saying what to do, if no call could succeed here. Sends nothing."""

    async def answer(self, request: Request) -> Completion:
        """Sends one request, never two, or raises ModelFailed. The caller cancels it at its deadline."""

    async def close(self) -> None:
        """Closes connections. A later call opens new ones."""
