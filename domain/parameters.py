"""What an operation can ask for besides its state and plain arguments."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import count
from typing import Any, Protocol

from turnledger.domain.values import derive_id
from turnledger.domain.wording import Say


@dataclass(frozen=True)
class Context:
    """All that an operation may know of the world. It is the same when the command is run again."""

    account: str
    user: str
    case_id: str
    now: datetime
    say: Say
    command: str = ""
    _minted: "count[int]" = field(default_factory=count, repr=False, compare=False)

    @property
    def today(self) -> date:
        return self.now.date()

    def new_id(self) -> str:
        return derive_id("minted", self.command, next(self._minted))


class _Named(Protocol):
    @property
    def name(self) -> str: ...


@dataclass(frozen=True, eq=False)
class Facts:
    """`Annotated[Quote, Facts(load)]`: data from elsewhere, stored with the command.

    The async loader takes the state, then any of the operation's arguments by name, and a `Context`.
    """

    load: Callable[..., Awaitable[Any]]


@dataclass(frozen=True, eq=False)
class Further:
    """`Annotated[Customer, Further(customers, key)]`: another case, which commits with the first.

    `key` names the argument that holds its id, or is a function of the state. The user must be allowed
    to address that case too, unless it is `shared`, like a stock count.
    """

    workflow: _Named
    key: str | Callable[[Any], str]
    shared: bool = False


@dataclass(frozen=True, eq=False)
class Choice:
    """`Annotated[str, Choice(options)]`, or a list of them: a function of the state gives {value: label}."""

    options: Callable[[Any], Mapping[str, str]]


@dataclass(frozen=True)
class Stored:
    """`Annotated[date, Stored("travel_date")]`: left unsaid, the argument is this field of the state."""

    field: str
