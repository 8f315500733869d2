"""Builds an act's command, with its further cases and facts, and runs it on drafts."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from turnledger.domain.acts import Source
from turnledger.domain.application_code import call
from turnledger.domain.arguments import complete
from turnledger.domain.commands import Command, States, run
from turnledger.domain.draft import DryRun
from turnledger.domain.errors import Refused
from turnledger.domain.operation import Operation
from turnledger.domain.policy import DIRECT, Origin
from turnledger.domain.resolve import by_id
from turnledger.domain.scene import Scene
from turnledger.domain.signature import Loader
from turnledger.domain.values import CaseKey, digest


class NotOffered(Exception):
    pass


class FurtherCaseMissing(Exception):
    pass


def is_offered(scene: Scene, operation: Operation, data: bytes | None) -> bool:
    if operation.when is None or data is None:
        return True
    state = scene.app.workflows[operation.workflow].parse(data)
    try:
        return bool(call(f"The when= of {operation.key}", operation.when, state))
    except Refused:
        return False


async def dry_run(
    scene: Scene,
    states: States,
    operation: Operation,
    case: CaseKey,
    given: Mapping[str, Any],
    *,
    command_id: str,
    origin: Origin = DIRECT,
    shown: Command | None = None,
) -> tuple[DryRun, dict[str, Source]]:
    """`states` overrides what is stored, and is left as it is. Also gives the sources of unsaid values.

    A command that a card has `shown` keeps its values, locale and time zone, whatever the click's are.
    """
    app, turn, signature = scene.app, scene.turn, operation.signature

    async def current(key: CaseKey) -> bytes | None:
        return states[key] if key in states else (await scene.snapshot(key)).data

    data = None if operation.creates else await current(case)
    before = {case: data}
    if not is_offered(scene, operation, data):
        raise NotOffered
    reads_state = signature.stored or signature.choices or signature.further or signature.facts
    state = app.workflows[case.workflow].parse(data) if data and reads_state else None
    arguments, sources = complete(operation, given, state)
    arguments |= {name: shown.arguments[name] for name in sources if name in shown.arguments} if shown else {}

    further = {}
    for name, other in signature.further.items():
        key = other.key
        case_id = arguments[key] if isinstance(key, str) else call(f"{name} of {operation.key}", key, state)
        further[name] = found = CaseKey(other.workflow.name, str(case_id))
        created_now = states.get(found) is not None and scene.snapshots[found].data is None
        target = "exact" if created_now else (await by_id(scene, found)).target
        if case_id is None or not (target == "exact" or (target == "unauthorized" and other.shared)):
            raise FurtherCaseMissing
        before[found] = await current(found)

    command = Command(
        id=command_id,
        operation=operation.key,
        version=operation.version,
        case=case,
        policy=operation.policy,
        user=turn.caller.user,
        now=turn.now,
        origin=origin,
        arguments=arguments,
        further=further,
        locale=(shown or turn.input).locale,
        timezone=(shown or turn.input).timezone,
    )
    if signature.facts:
        facts = {
            name: await _load(scene, command, name, loader, state, data)
            for name, loader in signature.facts.items()
        }
        command = command.but(facts=facts)
    return DryRun(command, run(app, turn.caller.account, command, before)), sources


async def _load(
    scene: Scene, command: Command, name: str, loader: Loader, state: BaseModel | None, data: bytes | None
) -> Any:
    """Asks once a turn for the same inputs, so a click is checked and run on the same facts."""

    async def load() -> Any:
        values = scene.app.operations[command.operation].signature.codec.parse(to_json(command.arguments))
        keywords = {argument: getattr(values, argument) for argument in loader.arguments}
        if loader.context:
            keywords[loader.context] = command.context(scene.app, scene.turn.caller.account)
        value = await loader.load(*(() if state is None else (state,)), **keywords)
        return from_json(loader.codec.dump(loader.codec.parse(to_json(value))))

    inputs = [command.operation, name, command.case, [command.arguments[a] for a in loader.arguments]]
    key = digest(to_json(inputs) + (data or b""))
    return await scene.facts(key, f"The loader of {name} for {command.operation}", load)
