"""A turn's commands, run in order into one bundle that commits whole or not at all."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turnledger.domain.app import App
from turnledger.domain.cases import Snapshot
from turnledger.domain.commands import Command, Effect, run
from turnledger.domain.errors import Defect, Refused
from turnledger.domain.values import CaseKey


class Lease(NamedTuple):
    """The right to write for a turn. It ends when another attempt starts."""

    turn: str
    attempt: int


class Batch(NamedTuple):
    """What a case actor is asked to do. `seen` is checked against the database inside the commit.

    With no lease, the commands belong to no turn and are journaled by the commit itself.
    """

    account: str
    commands: Sequence[Command]
    seen: Mapping[CaseKey, Snapshot]
    lease: Lease | None = None
    conversation: str | None = None
    card_status: str | None = None
    owner: str | None = None
    """Owns the cases that the batch creates."""
    trace: dict[str, str] | None = None
    """The span of the turn's attempt, for a case actor on another host."""
    dry_runs: Mapping[str, Effect] | None = None
    """By command id. An operation is pure, so one that ran on these very states need not run again."""


class NewState(NamedTuple):
    data: bytes
    label: str | None
    owner: str | None


class Bundle(NamedTuple):
    batch: Batch
    effects: Sequence[Effect]
    states: Mapping[CaseKey, NewState]


def run_batch(app: App, batch: Batch) -> Bundle:
    states = {case: snapshot.data for case, snapshot in batch.seen.items()}
    effects = []
    written: dict[CaseKey, bytes] = {}
    for command in batch.commands:
        if not command.policy.satisfied_by(command.origin):
            raise Defect(f"The origin of {command.operation} does not satisfy its policy")
        effect = batch.dry_runs.get(command.id) if batch.dry_runs else None
        if effect is None or not effect.before.items() <= states.items():
            try:
                effect = run(app, batch.account, command, states)
            except Refused as refusal:
                raise Defect(f"{command.operation} refused what its dry run had allowed") from refusal
        effects.append(effect)
        states |= effect.states
        written |= effect.states
    new_states = {}
    for case, data in written.items():
        workflow, seen = app.workflows[case.workflow], batch.seen[case]
        owner = workflow.own_owner(data) or (batch.owner if seen.data is None else seen.owner)
        new_states[case] = NewState(data, workflow.own_label(data), owner)
    return Bundle(batch, effects, new_states)
