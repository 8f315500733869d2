"""Turns the answer to a card into steps. They go first, and only they get the click's authority."""

from dataclasses import replace

from turnledger.domain.arguments import InvalidArgument, MissingArgument
from turnledger.domain.cards import CardBody, CardOption, Previewed, Settlement, StoredCard, click_fault
from turnledger.domain.draft import Draft, DryRun, Step
from turnledger.domain.dry_run import FurtherCaseMissing, NotOffered, dry_run
from turnledger.domain.errors import Refused
from turnledger.domain.policy import origin_of_click
from turnledger.domain.reply_codes import as_click, code_sent, may_be_coded
from turnledger.domain.time_passing import dates_in, same_but_later
from turnledger.domain.turns import Click
from turnledger.domain.values import CaseKey, derive_id
from turnledger.domain.wording import Say


async def answer_card(draft: Draft) -> list[Step]:
    turn, typed = draft.scene.turn, draft.understanding.card_answer
    click = turn.input.click or (typed and Click(card=typed.card, option=typed.option))
    # Only the stored message can make an answer a code. No interpreter can say that it was one.
    coded = code_sent(turn) is not None
    if not click:
        if coded:
            draft.tell("unknown_code")
        return []
    card = next((card for card in draft.scene.cards if card.id == click.card), None)
    if coded and typed:
        click = as_click(typed, card.body if card else None)
    fault = click_fault(card, click, turn, typed=not (turn.input.click or coded))
    body = card.body if card and fault != "not_found" else None
    option = body.option(click.option) if body else None
    if coded and body and option and fault in (None, "proof_required"):
        fault = (
            fault if may_be_coded(draft.scene.app.options.reply_codes, body, option) else "code_not_allowed"
        )
    if body and body.card.case and body.card.case.workflow in draft.scene.app.workflows:
        draft.focus.append(body.card.case)
    if card and fault == "already_resolved":
        first = body.option(card.option) if body else None
        draft.repeats = tuple(_command_ids(card, first)) if first else ()
        draft.tell(fault, option=body.label(card.option) if body else "")
    elif card and body and option and fault == "stale" and card.status == "invalidated":
        return _reissue(draft, card, body, option, case_changed=True)
    elif fault:
        by_code = fault == "channel_not_allowed" and not turn.input.buttons
        draft.tell(fault, draft.say("answer_by_code") if by_code else None)
        if card and fault == "expired" and card.status == "active":
            draft.closes[card.id] = Settlement(card=card.id, status="expired")
    elif card and body and option and not _stopped(draft, body, option):
        try:
            changed = bool(option.acts) and await _case_changed(draft, body)
            if changed or not await _still_true(draft, body, option):
                return _reissue(draft, card, body, option, case_changed=changed)
        except Exception as error:
            failed = draft.new_step(option.acts[0])
            draft.fail(failed, error)
            return [failed]
        return _resume(draft, card, body, option, click)
    return []


def _command_ids(card: StoredCard, option: CardOption) -> list[str]:
    """Known without the answering turn, so that a second click can show the first one's receipts."""
    ids = [previewed.command.id for previewed in option.previewed]
    return ids + [derive_id("command", card.id, option.id, n) for n in range(len(ids), len(option.acts))]


def _stopped(draft: Draft, body: CardBody, option: CardOption) -> bool:
    """The rest of the message binds the click. A card that is stopped stays active."""
    if not option.acts or option.closes_as != "resolved":
        return False
    read, action = draft.understanding, draft.title(option.acts[0])
    cases = {None, body.card.case, *(binding.case for binding in body.bindings)}
    if read.unreadable or any(unread.case in cases for unread in read.unread):
        draft.tell("held", action=action)
        return True
    blocked = any(
        constraint.binds_click
        or any(
            p.command.policy.forbidden_by(constraint.kind, sends=bool(p.effect["sends"]))
            for p in option.previewed
        )
        for constraint in read.constraints
    )
    if blocked:
        draft.tell("blocked_by_constraint", action=action)
    return blocked


async def _case_changed(draft: Draft, body: CardBody) -> bool:
    for binding in body.bindings:
        known = binding.case.workflow in draft.scene.app.workflows
        if not known or (await draft.scene.snapshot(binding.case)).binding != binding:
            return True
    return False


async def _still_true(draft: Draft, body: CardBody, option: CardOption) -> bool:
    """Whether the click would do now exactly what the card showed."""
    scene = draft.scene
    states: dict[CaseKey, bytes | None] = {}
    for previewed in option.previewed:
        then = previewed.command
        operation = scene.app.operations.get(then.operation)
        if operation is None or (operation.version, operation.policy) != (then.version, then.policy):
            return False
        exists = (await scene.snapshot(then.case)).data is not None
        if exists and not await scene.allows(then.case):
            return False
        try:
            now, _ = await dry_run(
                scene, states, operation, then.case, then.arguments, command_id=then.id, shown=then
            )
        except (Refused, NotOffered, FurtherCaseMissing, InvalidArgument, MissingArgument):
            return False
        zone, elapsed = scene.app.say(then.locale, then.timezone).zone, scene.turn.now - then.now
        days = (scene.turn.now.astimezone(zone).date() - then.now.astimezone(zone).date()).days
        if days and _shows_a_moved_date(body, previewed, now, scene.app.say(then.locale, then.timezone)):
            return False
        if not (
            (now.command.arguments, now.command.further) == (then.arguments, then.further)
            and same_but_later(then.facts, now.command.facts, elapsed)
            and same_but_later(previewed.effect, now.effect.summary(), elapsed, days=days)
        ):
            return False
        states |= now.effect.states
    return True


def _shows_a_moved_date(body: CardBody, previewed: Previewed, now: DryRun, say: Say) -> bool:
    """A date may follow the clock past midnight, but not one that the user read on the card."""
    moved = dates_in(previewed.effect) - dates_in(now.effect.summary())
    return any(day.isoformat() in body.card.text or say.value(day) in body.card.text for day in moved)


def _reissue(
    draft: Draft, card: StoredCard, body: CardBody, option: CardOption, *, case_changed: bool
) -> list[Step]:
    """Plans the card's acts again, behind a fresh card. A projection raises its own."""
    draft.tell("stale")
    draft.close(card.id)
    if body.projected or not option.previewed:
        return []
    steps = draft.chain(option.acts)
    for step in steps[: len(option.previewed)]:
        # A card-only act was proposed for the case as it then stood, and lapses with it.
        step.from_card, step.insist = not case_changed, True
        operation = draft.scene.app.operations.get(step.act.operation)
        if case_changed and operation and operation.via == "card":
            step.status, step.code = "rejected", "stale"
    return steps


def _resume(draft: Draft, card: StoredCard, body: CardBody, option: CardOption, click: Click) -> list[Step]:
    turn = draft.scene.turn
    draft.click = Settlement(card=card.id, status=option.closes_as, option=option.id)
    draft.clicked = body
    if body.acts and body.card.kind in ("single_select", "multi_select"):
        # The card stood for this waiting act, and carries it on or ends it.
        asked = (body.acts[0].operation, body.acts[0].case, body.card.title)
        draft.pending = [
            p for p in draft.pending if (p.acts[0].operation, p.acts[0].case, p.ask.text) != asked
        ]
    if not option.acts:
        declined = "instruction_declined" if body.card.kind == "boolean" else "declined"
        draft.tell("review_declined" if body.for_operator else declined)
        return []
    steps = draft.chain(option.acts, _command_ids(card, option))
    first = steps[0]
    first.from_card = body.projected
    if option.argument:
        picked = [body.values[choice] for choice in dict.fromkeys(click.selected)]
        value = picked or (click.text or "").strip()
        first.act = replace(first.act, arguments=first.act.arguments | {option.argument: value})
    by = turn.authority.operator or turn.caller.user
    origin = origin_of_click(body.card.kind, by=by, card=card.id, option=option.id)
    if code_sent(turn) and (rule := draft.scene.app.options.reply_codes):
        origin = origin.but(kind="reply_code", ceiling=rule.ceiling)
    for step, previewed in zip(steps, option.previewed, strict=False):
        step.from_card, step.case, step.shown = True, previewed.command.case, previewed.command
        if option.authorizes:
            step.origin = origin
    return steps
