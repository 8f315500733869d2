"""Cases that were handed in, found as the journal would find them."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from turnledger.domain.app import App
from turnledger.domain.cards import StoredCard
from turnledger.domain.cases import Binding, Case, Snapshot
from turnledger.domain.errors import InvalidInput, explain
from turnledger.domain.scene import PastTurn
from turnledger.domain.values import Caller, CaseKey, digest
from turnledger.domain.workflow import Workflow
from turnledger.journal.names import terms_for, terms_of


def state_data(workflow: Workflow[Any], state: Any) -> bytes:
    """A state, given as its model or as plain data, as it would be stored."""
    codec = workflow.codec
    try:
        return codec.dump(
            codec.parse(codec.dump(state) if isinstance(state, workflow.state) else to_json(state))
        )
    except ValidationError as error:
        raise InvalidInput(f"The state is not a valid {workflow.state.__name__}: {explain(error)}.") from None


class GivenWorld:
    """One account's cases, oldest first, with no cards and no earlier turns."""

    def __init__(self, app: App, caller: Caller, cases: Iterable[Case[Any]]) -> None:
        self._caller = caller
        self._snapshots: dict[CaseKey, Snapshot] = {}
        self._terms: dict[CaseKey, set[str]] = {}
        for case in cases:
            workflow, key = app.workflow(case.workflow), CaseKey(case.workflow, case.id)
            if key in self._snapshots:
                raise InvalidInput(f"The {key.workflow} {key.id!r} is given twice.")
            data = state_data(workflow, case.state)
            owner = workflow.own_owner(data) or case.owner
            self._snapshots[key] = Snapshot(key, case.revision, digest(data), data, owner)
            if owner == caller.user:
                self._terms[key] = set(terms_of(*caller, key, workflow.own_label(data)))

    async def cases(self, keys: Sequence[CaseKey]) -> Sequence[Snapshot]:
        return [self._snapshots.get(key, Snapshot(key)) for key in keys]

    async def owned(self, workflow: str, name: str | None, limit: int, *, whole: bool) -> Sequence[str]:
        wanted = set() if name is None else set(terms_for(*self._caller, workflow, name, whole=whole))
        found = [key.id for key, terms in self._terms.items() if key.workflow == workflow and wanted <= terms]
        return found[::-1][:limit]

    async def cards_at(self, binding: Binding) -> Sequence[StoredCard]:
        return ()

    async def history(self, count: int) -> Sequence[PastTurn]:
        return ()
