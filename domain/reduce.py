"""Decides a whole message before anything runs. Given the same scene, it decides the same."""

from itertools import zip_longest
from typing import Any

from turnledger.domain.acts import Act, Understanding
from turnledger.domain.answers import answers_before_commit
from turnledger.domain.arguments import InvalidArgument, MissingArgument, parse
from turnledger.domain.blocks import notice
from turnledger.domain.card_text import card_for
from turnledger.domain.clicks import answer_card
from turnledger.domain.commands import Command
from turnledger.domain.corrections import continue_earlier, message_steps
from turnledger.domain.decide import decide
from turnledger.domain.draft import Draft, Step
from turnledger.domain.dry_run import is_offered
from turnledger.domain.operation import Operation
from turnledger.domain.plan import ActResult, Pending, Plan
from turnledger.domain.resolve import names_a_case, resolve
from turnledger.domain.scene import Scene
from turnledger.domain.values import CaseKey

PENDING_KEPT = 8


async def reduce(scene: Scene, understanding: Understanding) -> tuple[Plan, list[Command]]:
    """The plan, and the commands that it runs now."""
    draft = Draft(scene, understanding)
    limit = scene.app.limits.commands
    if len(understanding.acts) > limit:
        return _refuse_all(draft, limit), []
    card_steps = await answer_card(draft)
    for step in card_steps:
        draft.steps += await _identify(draft, step, resumed=True)
    for step in message_steps(draft):
        draft.steps += await _identify(draft, step)
    _hold(draft, card_steps)
    await _decide(draft, _prerequisites_first(draft.steps))
    if len(draft.commands) + sum(len(wait.runs) for wait in draft.waits) > limit:
        return _refuse_all(draft, limit), []
    if card_steps and draft.clicked and draft.clicked.projected and _nothing_came_of(card_steps[0]):
        # An answered card stays down until its case changes, which would leave the phase with no way on.
        draft.click = None
    return await _plan(draft), draft.commands


def _nothing_came_of(step: Step) -> bool:
    """It was refused, or waits for a further answer that the user may never give."""
    return step.status == "rejected" or bool(step.waits and step.waits.kind != "professional_review")


async def _identify(draft: Draft, step: Step, *, resumed: bool = False) -> list[Step]:
    """Finds the step's operation and the case that it names, and what it continues."""
    scene, act = draft.scene, step.act
    operation = scene.app.operations.get(act.operation)
    if step.status:
        return [step]
    if operation is None or (operation.via == "outside") != (step.origin.kind == "external_callback"):
        draft.end(step, "rejected", "unknown_operation", operation=act.operation[:200])
        step.case = CaseKey(act.operation.partition(".")[0], act.case) if act.case else None
        return [step]
    step.operation = operation
    steps = [step]
    try:
        if operation.creates and names_a_case(act):
            raise InvalidArgument("it creates its case, so it cannot name one")
        if step.case is None and names_a_case(act):
            await _locate(draft, step, operation)
        # The values of a card-only act are the application's, so a message cannot amend them.
        if (draft.pending or scene.cards) and not resumed and operation.via == "user":
            steps = continue_earlier(draft, step)
            for other in steps:
                if other is not step:
                    await _identify(draft, other, resumed=True)
        if step.act.version not in (None, operation.version):
            draft.end(step, "rejected", "operation_changed")
            return steps
        if step.target is None and not operation.creates and not _case_comes_later(draft, step, operation):
            await _locate(draft, step, operation)
        parse(operation, step.act.arguments)
    except MissingArgument:
        pass
    except InvalidArgument as fault:
        draft.end(step, "rejected", "invalid_argument", fault=str(fault))
    except Exception as error:
        draft.fail(step, error)
    return steps


def _keep_what_waited(draft: Draft) -> None:
    """A wrong value or a passing fault must not cost the user the values already given."""
    for step in draft.steps:
        if step.continues and step.code in ("invalid_argument", "held", "source_unavailable"):
            draft.pending.append(step.continues)


def _case_comes_later(draft: Draft, step: Step, operation: Operation) -> bool:
    if step.case is not None:
        step.target = "exact"
        return True
    first = draft.scene.app.operations.get(step.after.act.operation) if step.after else None
    return bool(first and first.workflow == operation.workflow and not step.act.case_argument)


async def _locate(draft: Draft, step: Step, operation: Operation) -> None:
    scene = draft.scene
    # A case that the message has already spoken of may be meant, whatever its stored state offers.
    spoken_of = {key for other in draft.steps for key in (other.case, *other.candidates)}
    step.target, step.candidates = await resolve(
        scene,
        operation.workflow,
        step.act,
        lambda key: key in spoken_of or is_offered(scene, operation, scene.snapshots[key].data),
    )
    if step.target == "exact":
        step.case = step.candidates[0]


def _hold(draft: Draft, card_steps: list[Step]) -> None:
    """What could not be read may have changed the meaning of the other acts on its case."""
    read = draft.understanding
    held = {unread.case for unread in read.unread}
    for unread in read.unread:
        draft.tell("not_understood", text=unread.text[:200])
    if read.unreadable:
        draft.tell("unreadable")
        held.add(None)
    held |= {s.case for s in draft.steps if s.case and s.code in ("unknown_operation", "invalid_argument")}
    for step in draft.steps if held else ():
        if not step.status and step not in card_steps and (None in held or step.case in held):
            draft.end(step, "held", "held")


def _prerequisites_first(steps: list[Step]) -> list[Step]:
    """A correction takes its act's dependents, and may stand after them."""
    ordered: dict[Step, None] = {}
    for step in steps:
        line: list[Step] = []
        link: Step | None = step
        while link is not None and link not in ordered and link not in line:
            line.append(link)
            link = link.after
        ordered.update(dict.fromkeys(reversed(line)))
    return list(ordered)


async def _decide(draft: Draft, steps: list[Step]) -> None:
    """What one click confirmed runs whole, before a card that one of its acts proposes."""
    proposals: list[tuple[Step, Act]] = []
    for step, following in zip_longest(steps, steps[1:]):
        proposals += [] if step.status else [(step, act) for act in await decide(draft, step)]
        while proposals and not (following and following.shown):
            by, act = proposals.pop(0)
            proposed = draft.new_step(act)
            proposed.from_card = proposed.insist = True
            proposed.operation = draft.scene.app.operations[act.operation]
            proposed.case, proposed.target = by.case, "exact"
            draft.steps.append(proposed)
            await decide(draft, proposed)


def _record(draft: Draft) -> dict[str, Any]:
    """What every plan keeps for its replay."""
    scene, read = draft.scene, draft.understanding
    from_text = read if scene.turn.input.text.strip() else None
    return {"understanding": from_text, "seen": scene.seen(read), "calls": tuple(scene.calls)}


def _refuse_all(draft: Draft, limit: int) -> Plan:
    return Plan(
        **_record(draft),
        results=tuple(
            ActResult(
                operation=act.operation[:200], status="rejected", act=n, code="limit_exceeded", target=None
            )
            for n, act in enumerate(draft.understanding.acts)
        ),
        notices=(notice("limit_exceeded", draft.say("limit_exceeded", limit=limit)),),
        pending=draft.scene.memory.pending,
    )


async def _plan(draft: Draft) -> Plan:
    cards, ask = [], None
    _keep_what_waited(draft)
    for number, wait in enumerate(draft.waits):
        try:
            cards += [card_for(draft, wait, number)] if wait.kind else []
        except Exception as error:
            for step in wait.steps:
                draft.fail(step, error)
            continue
        if wait.ask:
            draft.pending.append(Pending(acts=wait.acts(), ask=wait.ask))
            ask = ask or (None if wait.kind else wait.ask)
    for oldest in draft.pending[:-PENDING_KEPT]:
        draft.drop(oldest)
    taken = {*draft.written, *(body.card.case for body in cards if body.blocking)}
    for _, body in draft.open_cards():
        if body.blocking and not body.projected and any(b.case in taken for b in body.bindings):
            draft.tell("card_withdrawn", title=body.card.title)
    if draft.commands and any(s.status in ("rejected", "held") for s in draft.steps):
        draft.tell("partial_result")
    answers = await answers_before_commit(draft) if draft.understanding.questions else {}
    focus = [step.case for step in draft.steps if step.case and step.target == "exact"] + draft.focus
    return Plan(
        **_record(draft),
        results=tuple(step.result() for step in draft.steps),
        commands=tuple(command.id for command in draft.commands),
        click=draft.click,
        closes=tuple(draft.closes.values()),
        cards=tuple(cards),
        repeats=draft.repeats,
        notices=tuple(draft.notices),
        answers=answers,
        pending=tuple(draft.pending),
        ask=ask if ask and any(pending.ask == ask for pending in draft.pending) else None,
        focus=tuple(dict.fromkeys(focus)),
    )
