"""The operations that every workflow has. No user can ask for them."""

from typing import Any

from pydantic import BaseModel, create_model

from turnledger.domain.events import CaseCreated, SendCompleted, SendFailed, SendOutcomeUnknown, SendStatus
from turnledger.domain.operation import Operation
from turnledger.domain.workflow import Workflow

CREATE = "_create"
END_SEND = "_end_send"


def _create(arguments: Any) -> tuple[BaseModel, CaseCreated]:
    return arguments.state, CaseCreated()


def _end_send(
    state: Any,
    status: SendStatus,
    send: str,
    destination: str,
    attempt: str | None = None,
    reason: str | None = None,
) -> SendCompleted | SendFailed | SendOutcomeUnknown:
    event: type[SendCompleted | SendFailed | SendOutcomeUnknown] = (
        SendCompleted if status == "completed" else SendFailed if status == "failed" else SendOutcomeUnknown
    )
    return event(send=send, destination=destination, attempt=attempt, reason=reason)


def built_in_operations(workflow: Workflow[Any]) -> list[Operation]:
    shared: dict[str, Any] = {"workflow": workflow.name, "via": "outside"}
    whole_state = create_model("Creation", state=(workflow.state, ...))
    return [
        Operation(
            name=CREATE,
            function=_create,
            state=None,
            arguments=whole_state,
            description="Create the record.",
            **shared,
        ),
        Operation(
            name=END_SEND,
            function=_end_send,
            state=workflow.state,
            description="Record how a send ended.",
            **shared,
        ),
    ]
