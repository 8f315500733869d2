"""An offer is made only if taking it up could work."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from turnledger.domain.application_code import contain
from turnledger.domain.arguments import InvalidArgument, MissingArgument
from turnledger.domain.blocks import Offer
from turnledger.domain.dry_run import FurtherCaseMissing, NotOffered, dry_run
from turnledger.domain.errors import Defect, Refused
from turnledger.domain.scene import Scene
from turnledger.domain.values import CaseKey, digest


async def checked_offer(
    scene: Scene, label: str, operation_key: str | None, case: CaseKey | None, values: Mapping[str, Any]
) -> Offer | None:
    """An offer may still lack values. Those are asked for when it is taken up."""
    values = to_jsonable_python(values)
    offer_id = digest(to_json([scene.turn.id, label, operation_key, case, values]))[:12]
    operation = scene.app.operations[operation_key] if operation_key else None
    if operation and (operation.via != "user" or not operation.policy.allowed_in(scene.app.options.mode)):
        return None
    if operation and (case or operation.creates):
        given = {name: value for name, value in values.items() if name in operation.signature.fields}
        target = case if case and not operation.creates else CaseKey(operation.workflow, offer_id)
        try:
            tried, _ = await dry_run(scene, {}, operation, target, given, command_id=offer_id)
            if not tried.effect.events:
                return None
        except MissingArgument:
            pass
        except (Refused, NotOffered, FurtherCaseMissing, InvalidArgument):
            return None
        except Defect as defect:
            contain(scene.turn.id, defect)
            return None
    version = operation.version if operation else 1
    return Offer(
        id=offer_id, label=label, operation=operation_key, case=case, arguments=values, version=version
    )
