"""The cases as one recorded turn saw them, rebuilt from the journal."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic_core import from_json, to_json

from turnledger.audit.revisions import Revisions
from turnledger.domain.app import App
from turnledger.domain.cards import StoredCard
from turnledger.domain.cases import Binding, Snapshot
from turnledger.domain.errors import Defect, SetupError
from turnledger.domain.scene import PastTurn, Scene
from turnledger.domain.values import CaseKey, digest, stream_id
from turnledger.domain.workflow import Workflow
from turnledger.journal.history import History
from turnledger.journal.snapshots import table_of

Reason = Literal["erased", "state_not_journaled", "never_decided", "damaged"]


class NotRerun(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason: Reason = reason


def up_to_date(workflow: Workflow[Any], version: int, data: bytes) -> bytes:
    return data if version >= workflow.version else to_json(workflow.upcast(version, from_json(data)))


class PastWorld:
    """Lookups, facts and access come from the turn's record, so only cases are asked of it."""

    def __init__(self, history: History, revisions: Revisions, app: App, account: str) -> None:
        self._history, self._revisions, self._app, self._account = history, revisions, app, account
        self._snapshots: dict[CaseKey, Snapshot] = {}
        self.respelled = False
        """Whether some state is not byte for byte what the turn read."""

    def restore(self, binding: Binding, committed: Sequence[str]) -> None:
        """`committed` are the turn's commands. Raises `NotRerun` if the state cannot be had."""
        case, workflow = binding.case, self._app.workflows.get(binding.case.workflow)
        data = None
        if binding.digest and workflow:
            stored, version = self._find(workflow, binding, committed)
            data = up_to_date(workflow, version, stored)
            self.respelled |= digest(data) != binding.digest
        self._snapshots[case] = Snapshot(case, binding.revision, binding.digest, data)

    def fill_defaults(self) -> bool:
        """Gives each state the fields that today's model adds. False if there are none."""
        before = dict(self._snapshots)
        for case, snapshot in before.items():
            if snapshot.data:
                codec = self._app.workflows[case.workflow].codec
                with suppress(ValueError):
                    self._snapshots[case] = snapshot._replace(data=codec.dump(codec.parse(snapshot.data)))
        self.respelled |= self._snapshots != before
        return self._snapshots != before

    def _find(self, workflow: Workflow[Any], binding: Binding, committed: Sequence[str]) -> tuple[bytes, int]:
        stream = stream_id(self._account, binding.case)
        at = self._revisions.get(stream, binding.revision)
        if at and at.after and (data := _spelled_as(workflow, at.after, binding.digest)):
            return data, at.versions[1]
        following = self._revisions.get(stream, binding.revision + 1)
        if following and following.before:
            data = _spelled_as(workflow, following.before, binding.digest)
            if data or following.events[0].command in committed:
                return data or following.before, following.versions[0]
        row = next(iter(self._history.rows("audit_case", stream=stream)), (0, None, workflow.version))
        if at and at.after and row[:2] == (binding.revision, binding.digest):
            return at.after, at.versions[1]
        # A row that was adopted or written outside, and that no commit has touched since, is still there.
        with suppress(Defect, SetupError):
            for data in self._history.snapshots(
                table_of(workflow), [(self._account, binding.case.id)]
            ).values():
                if digest(data) == binding.digest:
                    return data, workflow.version if workflow.snapshots else row[2]
        gap = (at and at.gap) or (following and following.gap)
        raise NotRerun(gap or ("damaged" if binding.revision and not at else "state_not_journaled"))

    async def cases(self, keys: Sequence[CaseKey]) -> Sequence[Snapshot]:
        return [self._snapshots.get(key, Snapshot(key)) for key in keys]

    async def owned(self, workflow: str, name: str | None, limit: int, *, whole: bool) -> Sequence[str]:
        return ()

    async def cards_at(self, binding: Binding) -> Sequence[StoredCard]:
        return ()

    async def history(self, count: int) -> Sequence[PastTurn]:
        return ()


def _spelled_as(workflow: Workflow[Any], data: bytes, wanted: str) -> bytes | None:
    """A change does not record the order of fields, which the digest depends on."""

    def spellings() -> Iterator[bytes]:
        yield data
        with suppress(ValueError):
            yield workflow.codec.dump(workflow.codec.parse(data))

    return next((one for one in spellings() if digest(one) == wanted), None)


class RespelledScene(Scene):
    """Facts are filed under the bytes of the state that they were loaded for. Here they go by order."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._filed_as: dict[str, str] = {}

    async def facts(self, key: str, name: str, load: Callable[[], Awaitable[Any]]) -> Any:
        assert self.replay is not None
        recorded = [*self.replay.facts, *self.replay.refusals]
        if key not in self._filed_as:
            unused = (one for one in recorded if one not in self._filed_as.values())
            self._filed_as[key] = key if key in recorded else next(unused, key)
        return await super().facts(self._filed_as[key], name, load)
