"""A case as stored and as the application sees it, and who may address it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel

from turnledger.domain.values import Caller, CaseKey

S = TypeVar("S", bound=BaseModel)

_SIGNED = re.compile(r"[^\W_]+|[+%<>$€£¥]|(?<!\w)-(?=\d)|(?<=\w)[-#](?!\w)")


class Binding(NamedTuple):
    """A case as it was seen. The digest catches a write that did not raise the revision."""

    case: CaseKey
    revision: int
    digest: str


class Snapshot(NamedTuple):
    """`data` is the state as JSON. A case that was never created has none, at revision 0."""

    case: CaseKey
    revision: int = 0
    digest: str = ""
    data: bytes | None = None
    owner: str | None = None
    last_conversation: str | None = None
    """The conversation that last wrote it."""

    @property
    def binding(self) -> Binding:
        return Binding(self.case, self.revision, self.digest)


@dataclass(frozen=True)
class Case(Generic[S]):
    workflow: str
    id: str
    revision: int
    owner: str | None
    state: S


class Directory:
    """Who may address which case, inside one account. Override it to let in more than the owner."""

    async def allows(self, caller: Caller, case: Case[Any]) -> bool:
        return case.owner == caller.user

    async def find(self, caller: Caller, workflow: str, name: str | None, limit: int) -> Sequence[str]:
        """Ids of up to `limit` cases that fit the name (any, for None), besides the caller's own."""
        return ()


class Snapshots(Protocol[S]):
    """Keeps a workflow's state in the application's own tables, on the journal's psycopg transaction.

    It may also have `create`, `owned`, `erase`, `check` and `definitions`: see docs/existing-tables.md.
    """

    def lock(self, connection: Any, account: str, case_id: str, /) -> None: ...

    def load(self, connection: Any, account: str, case_id: str, /) -> S | None: ...

    def save(self, connection: Any, account: str, case_id: str, state: S, /) -> None: ...


def search_words(text: str) -> list[str]:
    """The words by which a name is matched, whatever their case, accents and punctuation."""
    return re.findall(r"[^\W_]+", _folded(text))


def same_words(said: str, label: str) -> bool:
    """Like a name's match, except that signs count: "A-" is not "A+", nor "$5" "€5"."""
    first, second = (_SIGNED.findall(_folded(text)) or [text.strip()] for text in (said, label))
    return first == second


def _folded(text: str) -> str:
    if not text.isascii():
        text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return text.casefold()
