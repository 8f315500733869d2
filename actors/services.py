"""What the actors of one host share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from turnledger.domain.app import App
from turnledger.domain.batch import Batch
from turnledger.journal.commit import Committed
from turnledger.journal.store import Store
from turnledger.journal.writer import Writer


@dataclass(frozen=True)
class Services:
    app: App
    store: Store
    writer: Writer
    execute: Callable[[Batch], Awaitable[Committed]]
    """Hands a batch to its case's actor, wherever that is."""

    def fault(self, point: str) -> None:
        """A crash boundary, at which a test may end or freeze the host."""
        if self.app.options.faults:
            self.app.options.faults(point)
