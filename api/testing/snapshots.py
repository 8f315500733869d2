"""A conformance check for snapshots that live in an application's own tables."""

from collections.abc import Sequence

from turnledger.domain.cases import S
from turnledger.domain.errors import InvalidInput
from turnledger.domain.workflow import Workflow
from turnledger.journal.conformance import faults
from turnledger.journal.migrate import migrate


def check_snapshots(
    database_url: str,
    workflow: Workflow[S],
    states: Sequence[S],
    *,
    account: str,
    case_id: str,
    outside_writes: Sequence[str] = (),
) -> None:
    """Saves each state in turn as one new case, and raises AssertionError naming every rule that is broken.

    It writes, so give it a test database. `outside_writes` are statements that change the last state from
    outside, one for each table: the adapter's load must see them, and its lock must hold them off.
    """
    if workflow.snapshots is None or len(states) < 2:
        raise InvalidInput("The check needs a workflow with snapshots=, and at least two states of a case.")
    migrate(database_url, [workflow])
    data = [workflow.codec.dump(state) for state in states]
    if found := faults(database_url, workflow, (account, case_id), data, outside_writes):
        raise AssertionError("\n- ".join([f"The snapshots of {workflow.name} break these rules:", *found]))
