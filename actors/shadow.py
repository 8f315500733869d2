"""A corpus of turns that another agent handled, and the findings of planning each again."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, PositiveInt, ValidationError

from turnledger.actors.given_world import GivenWorld
from turnledger.actors.planning import PlannedTurn, plan_turn_from
from turnledger.domain.app import App
from turnledger.domain.cases import Case
from turnledger.domain.divergence import Conduct, Finding, compare, conduct_of
from turnledger.domain.errors import InvalidInput, TurnledgerError, explain
from turnledger.domain.turns import TurnInput, admit_input
from turnledger.domain.values import Caller, Value


class RecordedCase(Value):
    """It belongs to the turn's user, unless it names another `owner`."""

    workflow: str
    id: str
    state: dict[str, Any]
    owner: str | None = None
    revision: PositiveInt = 1


class RecordedTurn(Value):
    """One line of a corpus. `cases` are as they stood before the turn."""

    id: str
    account: str
    user: str
    now: AwareDatetime
    input: TurnInput
    cases: tuple[RecordedCase, ...]
    authoritative: Conduct

    def given_cases(self) -> list[Case[Any]]:
        return [Case(c.workflow, c.id, c.revision, c.owner or self.user, c.state) for c in self.cases]


class Comparison(Value):
    id: str
    shadow: Conduct
    findings: tuple[Finding, ...]


def conduct(planned: PlannedTurn) -> Conduct:
    names = [event.name for event in planned.events]
    return conduct_of(planned.understanding, planned.plan, planned.commands, names)


async def shadow_turn(app: App, turn: RecordedTurn) -> Comparison:
    planned = await plan_turn_from(
        app, turn.given_cases(), account=turn.account, user=turn.user, now=turn.now, **dict(turn.input)
    )
    shadow = conduct(planned)
    return Comparison(id=turn.id, shadow=shadow, findings=tuple(compare(shadow, turn.authoritative)))


def read_corpus(app: App, path: Path) -> list[RecordedTurn]:
    """Checks every line, so that a mistake in the last one costs no model call."""
    try:
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    turns = []
    for number, line in enumerate(lines, 1):
        with _blame(f"{path}, line {number}"):
            if text := line.decode("utf-8-sig").strip():
                turns.append(_checked(app, RecordedTurn.model_validate_json(text)))
    if not turns:
        raise InvalidInput(f"{path} holds no turns.")
    return turns


def _checked(app: App, turn: RecordedTurn) -> RecordedTurn:
    app.limits.check_id("account", turn.account)
    app.limits.check_id("user", turn.user)
    admit_input(dict(turn.input), app.limits)
    if turn.input.click:
        raise InvalidInput("A recorded turn has no cards, so it cannot hold a click.")
    GivenWorld(app, Caller(turn.account, turn.user), turn.given_cases())
    for mutation in turn.authoritative.mutations:
        # An operation that this application lacks is a finding. A misspelt argument would hide one.
        operation = app.operations.get(mutation.operation)
        if operation and (unknown := mutation.arguments.keys() - operation.signature.fields.keys()):
            raise InvalidInput(f"{operation.key} has no argument {min(unknown)!r}.")
    return turn


@contextmanager
def _blame(place: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InvalidInput(f"{place}: this is not UTF-8. Save the file as UTF-8.") from None
    except ValidationError as error:
        fault = explain(error).replace(" at line 1 column ", " at column ")
        raise InvalidInput(f"{place}: {fault}. Each line holds one turn, as a JSON object.") from None
    except TurnledgerError as error:
        raise InvalidInput(f"{place}: {error}") from None
