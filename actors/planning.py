"""What a turn would persist, execute and claim. Nothing here holds a connection that can write."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Unpack
from uuid import uuid4

from pydantic_core import from_json

from turnledger.actors.chat import Parts
from turnledger.actors.given_world import GivenWorld
from turnledger.domain.acts import Understanding
from turnledger.domain.app import App
from turnledger.domain.blocks import Answer, Card
from turnledger.domain.cards import CardBody, StoredCard
from turnledger.domain.cases import Case, Snapshot
from turnledger.domain.commands import Command, run
from turnledger.domain.errors import InvalidInput
from turnledger.domain.events import RecordedEvent, event_id
from turnledger.domain.follow_up import follow_up
from turnledger.domain.plan import Memory, Plan
from turnledger.domain.receipts import receipt_blocks
from turnledger.domain.reduce import reduce
from turnledger.domain.scene import Scene
from turnledger.domain.timeout import Timeout
from turnledger.domain.turns import Turn, TurnInput, admit_input, turn_id
from turnledger.domain.values import Caller, CaseKey, Value, digest
from turnledger.journal.reader import Reader
from turnledger.journal.store import Store, StoredWorld
from turnledger.language.understand import understand


class PlannedEvent(Value):
    """`claim` is the receipt that the user would read, had the event been committed."""

    case: CaseKey
    name: str
    payload: dict[str, Any]
    claim: str


class PlannedSend(Value):
    destination: str
    payload: Any


class PlannedTurn(Value):
    """`plan` has each act's result, the notices, and the cards that would be settled or closed."""

    understanding: Understanding
    plan: Plan
    commands: tuple[Command, ...]
    events: tuple[PlannedEvent, ...]
    sends: tuple[PlannedSend, ...]
    cards: tuple[Card, ...]
    answers: tuple[Answer, ...]

    @property
    def claims(self) -> list[str]:
        return [event.claim for event in self.events]


async def plan_turn(
    app: App,
    database_url: str,
    text: str = "",
    *,
    account: str,
    user: str,
    conversation: str | None = None,
    **parts: Unpack[Parts],
) -> PlannedTurn:
    """Plans on stored state. With a `conversation`'s id, its cards and its last question count too."""
    turn = _turn(app, Caller(account, user), conversation, {"text": text, **parts}, None)

    def read(reader: Reader) -> tuple[Memory, list[StoredCard]]:
        reader.conversation(account, turn.conversation, user)
        clicked = turn.input.click.card if turn.input.click else None
        return reader.memory(turn.conversation), reader.cards(turn.conversation, clicked)

    store = Store(database_url, app.workflows)
    try:
        memory, cards = (Memory(), []) if conversation is None else await store.read(read)
        return await _plan(Scene(app, turn, StoredWorld(store, turn), memory, cards))
    finally:
        await store.close()


async def plan_turn_from(
    app: App,
    cases: Iterable[Case[Any]],
    text: str = "",
    *,
    account: str,
    user: str,
    now: datetime | None = None,
    **parts: Unpack[Parts],
) -> PlannedTurn:
    """Plans the first turn of a conversation on the account's `cases`, with no database."""
    turn = _turn(app, Caller(account, user), None, {"text": text, **parts}, now)
    return await _plan(Scene(app, turn, GivenWorld(app, turn.caller, cases)))


def _turn(
    app: App, caller: Caller, conversation: str | None, fields: dict[str, Any], now: datetime | None
) -> Turn:
    app.limits.check_id("account", caller.account)
    app.limits.check_id("user", caller.user)
    if now and now.tzinfo is None:
        raise InvalidInput("The time of a turn needs a time zone.")
    given = TurnInput.model_validate_json(admit_input(fields, app.limits))
    conversation = str(uuid4()) if conversation is None else conversation
    return Turn(turn_id(conversation, uuid4().hex), conversation, caller, given, now or app.options.clock())


async def _plan(scene: Scene) -> PlannedTurn:
    understanding = await understand(scene, Timeout(scene.app.limits.language_seconds))
    plan, commands = await reduce(scene, understanding)
    written, events, sends = _imagine(scene, commands)
    scene.move_on(list(written.values()))
    after = await follow_up(scene, understanding, plan, list(written))
    return PlannedTurn(
        understanding=understanding,
        plan=plan,
        commands=tuple(commands),
        events=tuple(events),
        sends=tuple(sends),
        cards=tuple(body.card for body in after.new_cards if not _just_answered(scene, plan, body)),
        answers=tuple(after.answers),
    )


def _imagine(
    scene: Scene, commands: Sequence[Command]
) -> tuple[dict[CaseKey, Snapshot], list[PlannedEvent], list[PlannedSend]]:
    """The cases, events and sends that a commit would leave."""
    app, caller = scene.app, scene.turn.caller
    written: dict[CaseKey, Snapshot] = {}
    events, sends = [], []
    for command in commands:
        before = {case: written.get(case, scene.snapshots[case]).data for case in command.cases}
        effect = run(app, caller.account, command, before)
        for case, data in effect.states.items():
            old = scene.snapshots[case]
            owner = app.workflows[case.workflow].own_owner(data) or (old.owner if old.data else caller.user)
            written[case] = Snapshot(case, old.revision + 1, digest(data), data, owner)
        for number, (case, event, data) in enumerate(effect.events):
            recorded = RecordedEvent(
                id=event_id(command.id, number),
                position=0,
                account=caller.account,
                case=case,
                revision=written[case].revision,
                command=command.id,
                name=event.event_name,
                version=event.event_version,
                at=command.now,
                payload=from_json(data),
            )
            claim = receipt_blocks(app, scene.say, recorded)[0].text
            events.append(PlannedEvent(case=case, name=recorded.name, payload=from_json(data), claim=claim))
        sends += [PlannedSend(destination=s.destination, payload=from_json(s.payload)) for s in effect.sends]
    return written, events, sends


def _just_answered(scene: Scene, plan: Plan, body: CardBody) -> bool:
    """A real turn has stored its click by now, which keeps a projection from raising the same card again."""
    clicked = next((c.body for c in scene.cards if plan.click and c.id == plan.click.card), None)
    return bool(clicked and clicked.projected and body.projected and clicked.bindings == body.bindings)
