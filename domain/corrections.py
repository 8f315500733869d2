"""How an act relates to what came before it: retractions, corrections, offers and acts that wait."""

from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python

from turnledger.domain.acts import Act, Retraction, Source
from turnledger.domain.blocks import Ask
from turnledger.domain.cards import CardBody
from turnledger.domain.draft import Draft, Step, Wait
from turnledger.domain.plan import Pending
from turnledger.domain.resolve import names_a_case

FROM_OFFER = Source(kind="offer")


def inherit(earlier: Act, act: Act) -> Act:
    """The act, with what it leaves unsaid taken from the earlier one."""
    if earlier.operation.partition(".")[0] == act.operation.partition(".")[0] and not names_a_case(act):
        act = replace(act, case=earlier.case, name=earlier.name, token=earlier.token)
    if earlier.operation != act.operation:
        return act
    said = {*act.arguments, *act.unclear}

    def kept(values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name not in said}

    return replace(
        act,
        arguments=kept(earlier.arguments) | act.arguments,
        sources=kept(earlier.sources) | act.sources,
        unclear=kept(earlier.unclear) | act.unclear,
        version=earlier.version or act.version,
        only_if=act.only_if or earlier.only_if,
        show_first=act.show_first or earlier.show_first,
        case_argument=act.case_argument or earlier.case_argument,
    )


def message_steps(draft: Draft) -> list[Step]:
    for pending in list(draft.pending):
        operation = draft.scene.app.operations.get(pending.acts[0].operation)
        if operation is None or pending.acts[0].version not in (None, operation.version):
            draft.drop(pending)
    steps = draft.chain(draft.understanding.acts)
    corrected: dict[Step, Step] = {}
    for index, step in enumerate(steps):
        step.act = replace(step.act, show_first=True) if draft.asks_first else step.act
        step.index, step.origin = index, draft.scene.turn.authority.outside or step.origin
        if step.act.offer is not None:
            _take_up(draft, step)
        if step.act.corrects is not None and 0 <= step.act.corrects < index:
            earlier = steps[step.act.corrects]
            while earlier in corrected:
                earlier = corrected[earlier]
            earlier.status, corrected[earlier] = "superseded_by_correction", step
            step.act, step.after = inherit(earlier.act, step.act), step.after or earlier.after
            for other in steps:
                if other.after is earlier:
                    other.after = None if other is step else step
    for retraction in draft.understanding.retractions:
        if retraction.act is None:
            _retract_earlier(draft, retraction)
        elif 0 <= retraction.act < len(steps):
            draft.end(steps[retraction.act], "superseded_by_correction", "retracted")
    return steps


def _take_up(draft: Draft, step: Step) -> None:
    offer = next((offer for offer in draft.scene.memory.offers if offer.id == step.act.offer), None)
    operation = draft.scene.app.operations.get(step.act.operation)
    if offer is None:
        draft.end(step, "rejected", "unknown_offer")
    elif operation:
        values = {name: v for name, v in offer.arguments.items() if name in operation.signature.fields}
        on_case = offer.case and offer.case.workflow == operation.workflow and not operation.creates
        case = offer.case.id if offer.case and on_case else None
        offered = Act(operation.key, case, values, sources=dict.fromkeys(values, FROM_OFFER))
        version = offer.version if offer.operation == operation.key else None
        step.act = inherit(replace(offered, version=version), step.act)


def _retract_earlier(draft: Draft, retraction: Retraction) -> None:
    memory = draft.scene.memory
    unnamed = retraction.operation is None and retraction.case is None

    def fits(act: Act) -> bool:
        return retraction.operation in (None, act.operation) and retraction.case in (None, act.case)

    taken: list[Act] = []
    needs_click = False
    for card, body in draft.open_cards():
        acts = body.acts or tuple(act for option in body.options if option.authorizes for act in option.acts)
        if not (card.id in memory.cards if unnamed else any(map(fits, acts))):
            continue
        if body.projected:
            # Its phase is part of the state, and only its own buttons can leave it.
            needs_click = True
            continue
        draft.close(card.id)
        taken += acts
    asked = {(act.operation, act.case) for act in taken}
    for pending in list(draft.pending):
        act = pending.acts[0]
        if (act.operation, act.case) in asked or (pending.ask == memory.ask if unnamed else fits(act)):
            draft.pending.remove(pending)
            taken += pending.acts
    for act in taken:
        draft.tell("retracted", action=draft.title(act))
    if needs_click or not taken:
        draft.tell("channel_not_allowed" if needs_click else "nothing_to_retract")


def continue_earlier(draft: Draft, step: Step) -> list[Step]:
    """Joins a step to the same act from an earlier turn. Returns it among the steps that it brings back."""
    named, case_id = names_a_case(step.act), step.case.id if step.case else step.act.case
    screen = draft.scene.turn.input.origin
    if not named and screen and step.operation and screen.workflow == step.operation.workflow:
        named, case_id = True, screen.id

    def same(act: Act) -> bool:
        on_another = named and act.case is not None and act.case != case_id
        return act.operation == step.act.operation and not on_another

    steps = [step]
    matches = [pending for pending in draft.pending if same(pending.acts[0])]
    # With the case unsaid, only the act that was last asked about can be meant.
    asked = [p for p in matches if len(matches) == 1 or p.ask == draft.scene.memory.ask]
    if asked and (step.act.amends or not _contradicts(asked[0].acts[0], step.act)):
        draft.pending.remove(asked[0])
        steps, step.continues = _rejoin(draft, step, asked[0].acts, 0), asked[0]
    elif asked and named and len(asked[0].acts) == 1:
        draft.drop(asked[0])
    cards = [(card, body) for card, body in draft.open_cards() if any(map(same, body.acts))]
    for card, body in cards:
        places = [place for place, act in enumerate(body.acts) if same(act)]
        if step.act.amends and len(cards) == len(places) == 1 and not asked:
            draft.close(card.id)
            steps = _rejoin(draft, step, unanswered(body), places[0])
            for resumed in steps[: len(body.options[0].previewed)]:
                resumed.from_card = resumed.insist = True
        elif not body.bindings and same(body.acts[0]):
            # A question about the same act is answered by saying it again. Any other is not lost unsaid.
            draft.close(card.id)
            if not asked and (len(body.acts) > 1 or _contradicts(body.acts[0], step.act)):
                draft.tell("card_withdrawn", title=body.card.title)
    return steps


def keep_for_a_name(draft: Draft, step: Step) -> None:
    """An act that fits more cases than a card can list waits for a name, and survives a mistyped one."""
    asked_before = step.continues and wants_a_name(step.continues.ask)
    if step.operation and step.operation.via == "user" and (step.target == "ambiguous" or asked_before):
        text = draft.say("which_case", action=draft.title(step.act))
        ask = Ask(type="ask", text=text, operation=step.operation.key)
        # The name must go to the request that the user made last.
        for earlier in draft.scene.memory.pending:
            if earlier.ask == ask and earlier in draft.pending:
                draft.drop(earlier)
        acts = tuple(replace(act, case=None) for act in Wait([step]).acts())
        draft.pending.append(Pending(acts=acts, ask=ask))


def wants_a_name(ask: Ask) -> bool:
    return bool(ask.operation) and not (ask.argument or ask.case)


def unanswered(body: CardBody) -> tuple[Act, ...]:
    """A card's first button holds its acts as that answer leaves them, and amending gives no answer."""
    first, *rest = body.acts
    if body.card.kind == "select_target":
        first = replace(first, case=None)
    elif body.card.kind == "boolean":
        first = replace(first, only_if=body.values.get("only_if"))
    elif not body.bindings:
        picked = {name for name, source in first.sources.items() if source.kind == "card"}
        first = replace(first, arguments={n: v for n, v in first.arguments.items() if n not in picked})
    return (first, *rest)


def _contradicts(earlier: Act, act: Act) -> bool:
    shared = earlier.arguments.keys() & act.arguments.keys()
    return any(
        to_jsonable_python(earlier.arguments[n]) != to_jsonable_python(act.arguments[n]) for n in shared
    )


def _rejoin(draft: Draft, step: Step, acts: tuple[Act, ...], place: int) -> list[Step]:
    steps = draft.chain(acts)
    replaced, steps[place] = steps[place], step
    step.act, step.after = inherit(replaced.act, step.act), step.after or replaced.after
    for other in steps:
        if other.after is replaced:
            other.after = step
    return steps
