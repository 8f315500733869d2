"""Gives one step its result: it runs, waits for something, or is refused."""

from dataclasses import replace
from datetime import timedelta

from turnledger.domain.acts import Act
from turnledger.domain.arguments import InvalidArgument, MissingArgument, options
from turnledger.domain.blocks import Ask
from turnledger.domain.cases import Snapshot
from turnledger.domain.commands import run
from turnledger.domain.corrections import keep_for_a_name
from turnledger.domain.draft import Draft, DryRun, Step, Wait
from turnledger.domain.dry_run import FurtherCaseMissing, NotOffered, dry_run
from turnledger.domain.errors import Defect, Refused
from turnledger.domain.operation import Operation
from turnledger.domain.policy import DIRECT, CardKind, origin_of_click
from turnledger.domain.time_passing import same_but_later
from turnledger.domain.values import CaseKey
from turnledger.domain.wording import words

_SECOND = timedelta(seconds=1)


async def decide(draft: Draft, step: Step) -> list[Act]:
    """Returns the follow-up acts that the operation proposes."""
    operation = step.operation
    assert operation is not None
    constraints = draft.understanding.constraints
    if constraints and any(step.index in constraint.acts for constraint in constraints):
        # Were it left to wait for a value or a case, it would outlive the constraint.
        draft.end(step, "rejected", "blocked_by_constraint")
        return []
    if not (_prerequisite_allows(draft, step) and _has_case(draft, step, operation)):
        return []
    try:
        return await _try(draft, step, operation)
    except NotOffered:
        draft.end(step, "rejected", "not_offered", case=draft.label(_case(step)))
    except FurtherCaseMissing:
        draft.end(step, "rejected", "not_found")
    except InvalidArgument as fault:
        draft.end(step, "rejected", "invalid_argument", fault=str(fault))
    except Exception as error:
        draft.fail(step, error)
    return []


def _case(step: Step) -> CaseKey:
    assert step.case is not None
    return step.case


def _prerequisite_allows(draft: Draft, step: Step) -> bool:
    first = step.after
    if first is None:
        return True
    if not first.waits and first.status not in ("ready_to_execute", "no_change"):
        draft.end(step, "rejected", "prerequisite_failed")
        return False
    if first.case and step.act.case_argument:
        step.act = replace(step.act, arguments=step.act.arguments | {step.act.case_argument: first.case.id})
    elif first.case and step.target is None and not (step.operation and step.operation.creates):
        step.case, step.target = first.case, "exact"
    if first.waits:
        draft.wait(step, "awaiting_prerequisite", first.waits)
    return step.status is None


def _has_case(draft: Draft, step: Step, operation: Operation) -> bool:
    if operation.creates:
        step.case = step.case or CaseKey(operation.workflow, step.id.replace("-", "")[-15:])
        step.target = "exact"
        draft.scene.snapshots.setdefault(step.case, Snapshot(step.case))
    elif step.target == "ambiguous" and step.candidates:
        draft.wait(step, "needs_clarification", Wait([step], "select_target"))
    elif step.target != "exact":
        draft.end(step, "rejected", "too_many_matches" if step.target == "ambiguous" else "not_found")
        keep_for_a_name(draft, step)
    return step.status is None


async def _try(draft: Draft, step: Step, operation: Operation) -> list[Act]:
    scene, case = draft.scene, _case(step)
    if operation.via == "card" and not step.from_card:
        draft.end(step, "rejected", "card_only")
        return []
    await draft.state(case)
    try:
        if step.act.unclear:
            raise MissingArgument(next(iter(step.act.unclear)))
        tried, sources = await dry_run(
            scene,
            draft.states,
            operation,
            case,
            step.act.arguments,
            command_id=step.id,
            origin=step.origin,
            shown=step.shown,
        )
    except MissingArgument as missing:
        _ask_for(draft, step, operation, missing.name)
        return []
    except Refused as refusal:
        _refused(draft, step, operation, refusal)
        return []
    step.sources = step.act.sources | sources
    if not tried.effect.events:
        draft.end(step, "no_change", "no_change", case=draft.label(case))
    elif operation.via != "outside" and not operation.policy.allowed_in(scene.app.options.mode):
        draft.end(step, "rejected", "mode_refused")
    elif draft.understanding.constraints and _forbidden(draft, tried):
        draft.end(step, "rejected", "blocked_by_constraint")
    elif step.act.only_if:
        draft.wait(step, "needs_clarification", Wait([step], "boolean"))
    elif not _put_behind_card(draft, step, tried):
        step.status = "ready_to_execute"
        draft.commands.append(tried.command)
        scene.dry_runs[step.id] = tried.effect
        draft.states |= tried.effect.states
        draft.written |= tried.effect.states
        return tried.effect.proposals
    return []


def _forbidden(draft: Draft, tried: DryRun) -> bool:
    return any(
        tried.command.policy.forbidden_by(constraint.kind, sends=bool(tried.effect.sends))
        for constraint in draft.understanding.constraints
    )


def _put_behind_card(draft: Draft, step: Step, tried: DryRun) -> bool:
    """Acts that touch a case behind a card share that card, in order."""
    policy, cases = tried.command.policy, set(tried.command.cases)
    shared = [wait for wait in draft.waits if wait.cases & cases]
    asked = step.act.show_first or draft.asks_first
    if policy.satisfied_by(step.origin) and not (shared or step.insist or (asked and step.origin is DIRECT)):
        return False
    kind: CardKind = policy.card_kind
    wait = shared[0] if shared else Wait([], kind)
    wait.cases |= cases
    for other in shared[1:]:
        draft.waits.remove(other)
        wait.cases |= other.cases
        for moved in other.steps:
            draft.wait(moved, "awaiting_prerequisite", wait)
    assert wait.kind is not None
    previews_all = len(wait.runs) == len(wait.steps)
    # A reviewer's click never stands in for the user's.
    needs_user = kind != "professional_review" and (step.insist or asked or not policy.satisfied_by(DIRECT))
    confirms = policy.satisfied_by(origin_of_click(wait.kind, by=""))
    if not (previews_all and confirms) or (needs_user and wait.kind == "professional_review"):
        # This card cannot confirm it, so it gets its own once this one is answered.
        draft.wait(step, "awaiting_prerequisite", wait)
        return True
    _check_repeatable(draft, tried)
    if kind == "review_changes" and wait.kind == "confirm_command":
        wait.kind = kind
    wait.runs.append(tried._replace(command=tried.command.but(origin=DIRECT)))
    draft.wait(step, "awaiting_confirmation", wait)
    draft.states |= tried.effect.states
    return True


def _check_repeatable(draft: Draft, tried: DryRun) -> None:
    """An operation whose effect differs at every run, or every second, could never match its card."""
    scene, command, effect = draft.scene, tried.command, tried.effect
    # One difference may be a deadline or a new minute. Two in a row are not.
    for _ in range(2):
        command = command.but(now=command.now + _SECOND)
        try:
            earlier, effect = effect, run(scene.app, scene.turn.caller.account, command, tried.before)
        except Refused:
            return
        if same_but_later(earlier.summary(), effect.summary(), _SECOND):
            return
    raise Defect(
        f"{command.operation} gives another result each time, so no click could match its card; "
        "take ids from a Context, and store a time as a datetime"
    )


def _refused(draft: Draft, step: Step, operation: Operation, refusal: Refused) -> None:
    text, name = draft.say.own(str(refusal)), refusal.argument
    if operation.via != "user":
        # No message could supply another value.
        draft.end(step, "rejected", "refused", text)
    elif refusal.fixes:
        fixes = [(draft.say.own(label), dict(values)) for label, values in refusal.fixes.items()]
        draft.tell("refused", text)
        step.code = "refused"
        draft.wait(step, "needs_clarification", Wait([step], "resolve_validation_error", choices=fixes))
    elif name and name in operation.signature.fields:
        draft.tell("refused", text)
        step.code = "refused"
        step.act = replace(step.act, arguments={k: v for k, v in step.act.arguments.items() if k != name})
        _ask_for(draft, step, operation, name)
    else:
        draft.end(step, "rejected", "refused", text)


def _ask_for(draft: Draft, step: Step, operation: Operation, name: str) -> None:
    if operation.via != "user":
        raise InvalidArgument(f"{name} is missing")
    say, case = draft.say, _case(step)
    text = step.act.unclear.get(name) or say.own(operation.asks.get(name, ""))
    ask = Ask(
        type="ask",
        text=text or say("ask_value", action=say.own(operation.title), argument=say.own(words(name))),
        operation=operation.key,
        argument=name,
        case=None if operation.creates else case,
    )
    step.act = replace(step.act, unclear={k: v for k, v in step.act.unclear.items() if k != name})
    if name not in operation.signature.required:
        # The user meant to give this one, so its default must not stand in for it later.
        step.act = replace(step.act, unclear=step.act.unclear | {name: ask.text})
    wait = Wait([step], ask=ask)
    data = draft.states[case]
    known = options(operation, name, draft.scene.app.workflows[case.workflow].parse(data) if data else None)
    if 0 < len(known) <= 4 * draft.scene.app.limits.candidates:
        wait.kind = "multi_select" if operation.signature.takes_list(name) else "single_select"
        wait.choices = [(say.own(str(label)), {name: value}) for value, label in known.items()]
    draft.wait(step, "needs_value", wait)
