"""What an operation returns: events, sends and proposals."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict

from turnledger.domain.values import CaseKey, Value
from turnledger.domain.wording import Say


class Attachment(Value):
    """A reference to a file that is kept elsewhere."""

    name: str
    uri: str
    media_type: str | None = None


class Event(BaseModel):
    """Something that happened to a case, stored under its declared name and version.

    Define `receipt(self)`, or `receipt(self, say)` for the turn's language, to word it for the user,
    and `artifact(self)` to hand over an `Attachment`.
    """

    __slots__ = ("_draft",)
    model_config = ConfigDict(frozen=True)

    event_name: ClassVar[str]
    event_version: ClassVar[int]

    def __init_subclass__(cls, *, name: str = "", version: int = 1, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.event_name, cls.event_version = name, version

    def on(self, draft: BaseModel) -> Self:
        """Records this event on a further case, given as the draft that the operation received."""
        event = self.model_copy()
        object.__setattr__(event, "_draft", draft)
        return event

    @classmethod
    def upcast(cls, version: int, payload: dict[str, Any]) -> dict[str, Any]:
        """Turns a payload stored at `version` into one of `version + 1`."""
        return payload


@dataclass(frozen=True)
class Send:
    """A message for an outside system. It commits with the events and leaves through the outbox.

    `answer` names the operation of the same workflow that receives the system's answer, and `failure`
    the one that runs if the message certainly had no effect.
    """

    destination: str
    payload: BaseModel | Mapping[str, Any]
    answer: str | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Propose:
    """A follow-up card that asks the user to confirm another operation on the same case."""

    operation: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


class CaseCreated(Event, name="case_created"):
    def receipt(self, say: Say) -> str:
        return say("case_created")


SendStatus = Literal["completed", "failed", "outcome_unknown"]


class SendEnded(Event):
    send: str
    destination: str
    attempt: str | None = None
    reason: str | None = None

    def receipt(self, say: Say) -> str:
        return say(self.event_name)


class SendCompleted(SendEnded, name="send_completed"):
    def receipt(self, say: Say) -> str:
        return say("send_received" if self.reason == "awaiting_answer" else self.event_name)


class SendFailed(SendEnded, name="send_failed"):
    pass


class SendOutcomeUnknown(SendEnded, name="outcome_unknown"):
    pass


class RecordedEvent(Value):
    """An event as read from the journal. Redaction leaves all but the payload."""

    id: str
    position: int
    account: str
    case: CaseKey
    revision: int
    command: str
    name: str
    version: int
    at: datetime
    payload: dict[str, Any] | None


def event_id(command: str, number: int) -> str:
    """An event's id holds its command's, so the journal needs no index to go from one to the other."""
    return f"{command}.{number}"
