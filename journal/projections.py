"""The journal as an `eventsourcing` application, so that the library's own projections can follow it."""

from typing import Any

from eventsourcing.application import Application
from eventsourcing.persistence import (
    ApplicationRecorder,
    InfrastructureFactory,
    JSONTranscoder,
    Mapper,
    StoredEvent,
)
from eventsourcing.popo import POPOFactory
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from eventsourcing.utils import Environment
from psycopg.conninfo import conninfo_to_dict

from turnledger.domain.errors import NotAllowed, SetupError
from turnledger.journal.events import SCHEMA, TABLE, decode
from turnledger.journal.history import history

URL = "TURNLEDGER_DATABASE_URL"


class _Mapper(Mapper[str]):
    def to_domain_event(self, stored_event: Any) -> Any:
        return decode(stored_event.id, stored_event.state)

    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        raise NotAllowed("Only a turn writes to the journal.")


class Journal(Application[str]):
    """Give it to a `ProjectionRunner`, with TURNLEDGER_DATABASE_URL in the environment or in `env`.

    A projection receives each `RecordedEvent` in commit order. Its topics are written "workflow.event".
    """

    name = "turnledger"

    def construct_factory(self, env: Environment) -> InfrastructureFactory[Any]:
        """The environment's persistence settings are the view's, and must make no table here."""
        return POPOFactory(Environment())

    def construct_mapper(self) -> Mapper[str]:
        return _Mapper(JSONTranscoder())

    def construct_recorder(self) -> ApplicationRecorder:
        if not (url := self.env.get(URL)):
            raise SetupError(f"Set {URL}, so that the projection can find the journal.")
        with history(url):
            pass  # Says in plain words if there is no journal to follow.
        # A subscription keeps one connection to listen on, and reads with another.
        self._datastore = PostgresDatastore(
            "", "", "", "", "", schema=SCHEMA, originator_id_type="text", pool_size=2, max_overflow=4
        )
        pool: Any = self._datastore.pool
        pool.kwargs = {**conninfo_to_dict(url), "row_factory": pool.kwargs["row_factory"]}
        return PostgresApplicationRecorder(self._datastore, events_table_name=TABLE)

    def close(self) -> None:
        super().close()
        self._datastore.close()
