"""What the actors of one host share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnledger.actors.tally import Tally
from turnledger.domain.app import App
from turnledger.domain.batch import Batch
from turnledger.domain.timeout import Timeout
from turnledger.journal.commit import Committed
from turnledger.journal.store import Store
from turnledger.journal.writer import Writer

if TYPE_CHECKING:
    from turnledger.actors.spans import Spans


@dataclass
class Services:
    app: App
    store: Store
    writer: Writer
    execute: Callable[[Batch], Awaitable[Committed]]
    """Hands a batch to its case's actor, wherever that is."""
    tally: Tally = field(init=False)
    language_timeout: Timeout = field(init=False)
    commit_timeout: Timeout = field(init=False)
    spans: "Spans | None" = field(init=False, default=None)

    def __post_init__(self) -> None:
        options = self.app.options
        self.tally = Tally(options.observer, self.writer)
        self.language_timeout = Timeout(options.limits.language_seconds)
        self.commit_timeout = Timeout(options.limits.commit_seconds)
        if options.tracing:
            from turnledger.actors.spans import Spans

            self.spans = Spans(options.tracing())

    def fault(self, point: str) -> None:
        """A crash boundary, at which a test may end or freeze the host."""
        if self.app.options.faults:
            self.app.options.faults(point)
