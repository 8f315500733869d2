"""A task is one small question to a model, whose answer code checks and then uses or discards whole."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Generic, Literal, TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from turnledger.domain.calls import Failure
from turnledger.domain.errors import DefinitionError, explain

A = TypeVar("A", bound=BaseModel)
T = TypeVar("T")

_ESCAPED_NUL = re.compile(r"(?<!\\)(?:\\\\)*\\u0000")


class WrongAnswer(Exception):
    """Raised by a task's check. The model reads the message in the repair, so say exactly what is wrong."""


@dataclass(frozen=True)
class Task(Generic[A]):
    name: str
    """Also names its prompt, `prompts/NAME.md`."""
    input: object
    """JSON values and pydantic models. Whatever a user, a record or a source wrote goes here."""
    schema: type[A]
    """Closed sets are Literals. The only default is None: strict output may require every field."""
    check: Callable[[A], object] | None = None
    """Raises WrongAnswer. It runs on every vote and repair, so it must change nothing."""
    _: KW_ONLY
    votes: int = 1
    vote_on: Callable[[A], object] | None = None
    """The part of an answer on which votes must agree. By default, all of it."""

    def __post_init__(self) -> None:
        if self.votes < 1:
            raise DefinitionError(f"The task {self.name!r} needs at least one vote.")

    def accept(self, text: str) -> A:
        """Nothing is coerced, dropped or cut out of surrounding prose."""
        try:
            orjson.loads(text)  # pydantic's own parser lets NaN and Infinity through.
            answer = self.schema.model_validate_json(text, strict=True, extra="forbid")
        except orjson.JSONDecodeError as error:
            raise WrongAnswer(f"The answer is not JSON: {error}") from None
        except ValidationError as error:
            raise WrongAnswer(explain(error)) from None
        if "\\u0000" in text and _ESCAPED_NUL.search(text):
            raise WrongAnswer("The answer holds a NUL character, which cannot be stored.")
        if self.check:
            self.check(answer)
        return answer


@dataclass(frozen=True)
class Result(Generic[A]):
    """Either `answer` or `failure` is None."""

    answer: A | None
    failure: Failure | Literal["invalid", "split"] | None = None
    error: str = ""
    """For `invalid`, the last error of the schema or the check. It can quote the user: never log it."""
    depth: int = 1


class _WithoutFieldTitles(GenerateJsonSchema):
    """They only repeat the names, and cost tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


@lru_cache(maxsize=256)
def schema_json(schema: type[BaseModel]) -> str:
    """Building it costs more than all the rest of a call, so reuse a schema class where you can."""
    return orjson.dumps(schema.model_json_schema(schema_generator=_WithoutFieldTitles)).decode()


async def side_by_side(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like asyncio.gather, but an error ends the rest first, so no call outlives its turn unrecorded."""
    running = [asyncio.ensure_future(one) for one in work]
    try:
        return await asyncio.gather(*running)
    except BaseException:
        for one in running:
            one.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        raise
