"""After the commit: where the cases now stand, and what to put to the user next."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic_core import to_jsonable_python

from turnledger.domain.acts import Act, Understanding
from turnledger.domain.answers import answer
from turnledger.domain.application_code import contain
from turnledger.domain.arguments import InvalidArgument, MissingArgument, parse
from turnledger.domain.blocks import Answer, Ask, Card, Offer
from turnledger.domain.card_text import Entry, new_card
from turnledger.domain.cards import Action, CardBody, CardOption
from turnledger.domain.cases import Binding, Snapshot
from turnledger.domain.dry_run import FurtherCaseMissing, NotOffered, dry_run
from turnledger.domain.errors import Defect, Refused
from turnledger.domain.offers import checked_offer
from turnledger.domain.plan import Plan
from turnledger.domain.policy import NEEDS_PROOF
from turnledger.domain.projection import Decision, Obligation, Option, View
from turnledger.domain.scene import Scene
from turnledger.domain.values import CaseKey, derive_id


@dataclass
class FollowUp:
    """`new_cards` must be saved before they are shown. `open_cards` already are."""

    answers: list[Answer] = field(default_factory=list)
    new_cards: list[CardBody] = field(default_factory=list)
    open_cards: list[Card] = field(default_factory=list)
    obligation: Ask | None = None
    rows: list[Offer] = field(default_factory=list)
    suggestions: list[Offer] = field(default_factory=list)
    focus: list[CaseKey] = field(default_factory=list)
    incomplete: bool = False
    """The application's code failed, so a card or a question may be missing."""


async def follow_up(
    scene: Scene, understanding: Understanding, plan: Plan, written: Sequence[CaseKey]
) -> FollowUp:
    """The scene must already hold the `written` cases as the commit left them."""
    result = FollowUp()
    for number, question in enumerate(understanding.questions):
        found, offers = (
            (plan.answers[number], [])
            if number in plan.answers
            else await answer(scene, question, written=written)
        )
        result.answers.append(found)
        result.rows += offers
    asked_about = [found.case for found in result.answers if found.case]
    origin = scene.turn.input.origin
    focus = [*plan.focus, *asked_about] or ([origin] if origin else list(scene.memory.focus[:1]))
    result.focus = [key for key in dict.fromkeys(focus) if key.workflow in scene.app.workflows]
    for body in plan.cards:
        if bound := await _bind(scene, body, written):
            result.new_cards.append(bound)
    try:
        await _keep_open_cards(scene, plan, result)
    except Defect as defect:
        contain(scene.turn.id, defect)
        result.incomplete = True
    for key in result.focus:
        try:
            await _project(scene, plan, key, result)
        except Exception as error:
            contain(scene.turn.id, error)
            result.incomplete = True
    return result


async def _bind(scene: Scene, body: CardBody, written: Sequence[CaseKey]) -> CardBody | None:
    """A card that previewed on top of this turn's commands exists only if they committed."""
    bindings = []
    for binding in body.bindings:
        if binding.revision and not binding.digest:
            if binding.case not in written:
                return None
            binding = binding._replace(digest=(await scene.snapshot(binding.case)).digest)
        bindings.append(binding)
    return body.but(bindings=tuple(bindings))


async def _keep_open_cards(scene: Scene, plan: Plan, result: FollowUp) -> None:
    """A blocking card is shown until it is answered, and any other only if a click on it just failed."""
    gone = {settlement.card for settlement in (*plan.closes, plan.click) if settlement}
    replaced = {body.card.case for body in result.new_cards if body.blocking}
    clicked = scene.turn.input.click
    for stored in scene.open_cards:
        body = stored.body
        if (
            body is None
            or stored.id in gone
            or not (body.blocking or (clicked and clicked.card == stored.id))
        ):
            continue
        if body.card.case in replaced or any(
            b.case.workflow not in scene.app.workflows for b in body.bindings
        ):
            continue
        current = [(await scene.snapshot(binding.case)).binding for binding in body.bindings]
        case = body.card.case if body.blocking and current[0].digest else None
        if tuple(current) == body.bindings and (case is None or await scene.allows(case)):
            result.open_cards.append(body.card)


async def _project(scene: Scene, plan: Plan, key: CaseKey, result: FollowUp) -> None:
    workflow = scene.app.workflows[key.workflow]
    if not workflow.has_projection or not await scene.allows(key):
        return
    snapshot = scene.snapshots[key]
    view = workflow.view(snapshot.data, scene.say)
    carded = [card.case for card in result.open_cards] + [b.card.case for b in result.new_cards if b.blocking]
    if view.card and key not in carded and not await _was_answered(scene, plan, snapshot):
        result.new_cards.append(await decision_card(scene, snapshot, view.card))
    if view.obligations and result.obligation is None:
        result.obligation = _ask(scene, key, view.obligations[0])
    result.suggestions += await _suggestions(scene, key, view)


async def _was_answered(scene: Scene, plan: Plan, snapshot: Snapshot) -> bool:
    """A card answered at this revision stays down, unless the user asks for what only it can do."""
    if any(r.code == "card_only" and r.case == snapshot.case for r in plan.results):
        return False
    cards = await scene.world.cards_at(snapshot.binding)
    return any(card.answered and card.body and card.body.projected for card in cards)


def _ask(scene: Scene, key: CaseKey, obligation: Obligation) -> Ask:
    operation = scene.app.operations.get(f"{key.workflow}.{obligation.operation}")
    arguments, argument = to_jsonable_python(dict(obligation.arguments)), None
    try:
        if operation:
            parse(operation, arguments)
    except MissingArgument as missing:
        argument = missing.name
    except InvalidArgument as fault:
        raise Defect(f"Obligation {obligation.name!r} of {key.workflow}: {fault}") from None
    return Ask(
        type="ask",
        text=scene.say.own(obligation.ask),
        operation=operation.key if operation else None,
        argument=argument,
        case=key,
        arguments=arguments,
    )


async def _suggestions(scene: Scene, key: CaseKey, view: View) -> list[Offer]:
    offers = [
        await checked_offer(
            scene, scene.say.own(s.label), f"{key.workflow}.{s.operation}", key, dict(s.arguments)
        )
        for s in view.offers
    ]
    return [offer for offer in offers if offer]


async def decision_card(scene: Scene, snapshot: Snapshot, decision: Decision) -> CardBody:
    """Each button is dry-run now, and one that would be refused is left out."""
    card_id = derive_id("card", scene.turn.id, *snapshot.case, snapshot.revision)
    if decision.kind in NEEDS_PROOF and not scene.app.options.verifier:
        raise Defect(f"A {decision.kind} card of {snapshot.case.workflow} needs App(verifier=...)")
    bindings: dict[CaseKey, Binding] = {snapshot.case: snapshot.binding}
    entries: list[Entry] = []
    for option in decision.options:
        try:
            stored = await _option(scene, snapshot.case, card_id, option)
        except (Refused, NotOffered, FurtherCaseMissing):
            continue
        except InvalidArgument as fault:
            raise Defect(f"Option {option.id!r} of {snapshot.case.workflow}: {fault}") from None
        entries.append((scene.say.own(option.label), stored))
        bindings |= {c: scene.snapshots[c].binding for p in stored.previewed for c in p.command.cases}
    if not entries:
        raise Defect(f"Every option on the card of {snapshot.case.workflow} is refused")
    card = new_card(
        scene,
        card_id,
        decision.kind,
        entries,
        title=scene.say.own(decision.title),
        lines=[scene.say.own(line) for line in decision.lines],
        case=snapshot.case,
        revision=snapshot.revision,
    )
    return CardBody(
        card=card,
        options=tuple(option for _, option in entries),
        bindings=tuple(bindings.values()),
        projected=True,
        typed_answers=decision.typed_answers,
    )


async def _option(scene: Scene, key: CaseKey, card_id: str, option: Option) -> CardOption:
    if option.operation is None:
        return CardOption(id=option.id, action="decline_commands" if option.declines else "dismiss")
    operation = scene.app.operations[f"{key.workflow}.{option.operation}"]
    if not operation.policy.allowed_in(scene.app.options.mode):
        raise NotOffered
    act = Act(operation.key, key.id, to_jsonable_python(dict(option.arguments)), version=operation.version)
    action: Action = "decline_and_record" if option.declines else "custom"
    plain = CardOption(id=option.id, action=action, acts=(act,), argument=option.text)
    if option.declines or option.text:
        # Nothing was previewed, so the click lends no authority, and a risky act gets its own card.
        return plain
    command_id = derive_id("command", card_id, option.id)
    try:
        tried, _ = await dry_run(scene, {}, operation, key, act.arguments, command_id=command_id)
    except MissingArgument as missing:
        if operation.via == "card":
            raise InvalidArgument(f"{missing.name} is missing, and no message can supply it") from None
        return plain
    return plain.but(action="apply_operation", previewed=(tried.previewed(),))
