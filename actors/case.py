"""The case actor: one batch at a time, at the revision that the batch expects."""

from collections.abc import Awaitable
from functools import partial

from turnledger.actors.services import Services
from turnledger.domain.batch import Batch, run_batch
from turnledger.domain.errors import Conflict
from turnledger.domain.values import CaseKey
from turnledger.journal.commit import CONFLICT, Committed


class CaseActor:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._revisions: dict[CaseKey, int] = {}

    def commit(self, batch: Batch) -> Awaitable[Committed]:
        if (spans := self._services.spans) and batch.trace is not None:
            commit, workflow = partial(self._commit, batch), min(batch.seen).workflow
            return spans.around("case", batch.trace, commit, workflow=workflow, commands=len(batch.commands))
        return self._commit(batch)

    async def _commit(self, batch: Batch) -> Committed:
        # Revisions only rise, so one that this actor has passed needs no trip to be refused. If the
        # winner was this very batch, sent twice, the turn's delivery is fenced and finds that out.
        for case, seen in batch.seen.items() if batch.lease else ():
            if seen.revision < self._revisions.get(case, 0):
                raise Conflict(CONFLICT, code="revision_conflict")
        written = await self._services.writer.commit(run_batch(self._services.app, batch))
        for snapshot in written or ():
            self._revisions[snapshot.case] = snapshot.revision
        return written
