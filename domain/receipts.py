"""Receipts, made from events that were read back from the journal and from nothing else."""

import inspect
from collections.abc import Callable
from functools import lru_cache

from pydantic_core import to_json

from turnledger.domain.app import App
from turnledger.domain.application_code import call, log
from turnledger.domain.blocks import Artifact, Receipt
from turnledger.domain.errors import Defect, Refused
from turnledger.domain.events import Attachment, Event, RecordedEvent
from turnledger.domain.turns import storable
from turnledger.domain.wording import Say, words


def load_event(app: App, recorded: RecordedEvent) -> Event:
    """The event in today's class, found by its declared name."""
    known = app.events.get((recorded.case.workflow, recorded.name))
    if known is None or recorded.payload is None or recorded.version > known[0].event_version:
        raise Defect(f"Event {recorded.name} version {recorded.version} cannot be read by this application")
    kind, codec = known
    payload = recorded.payload
    for version in range(recorded.version, kind.event_version):
        payload = call(f"{kind.__name__}.upcast", kind.upcast, version, dict(payload))
    return call(f"Reading {kind.__name__}", lambda: codec.parse(to_json(payload)))


def receipt_blocks(
    app: App, say: Say, recorded: RecordedEvent, *, plain: bool = False
) -> list[Receipt | Artifact]:
    """If the event cannot word itself, or `plain` forbids running its code, the server words it."""
    text, attachment = None, None
    if recorded.payload is None:
        text = say("redacted")
    elif not plain:
        try:
            text, attachment = _own_words(load_event(app, recorded), say)
        except (Defect, Refused) as error:
            log.error("Event %s: %s", recorded.id, error, exc_info=error.__cause__)
    receipt = Receipt(
        type="receipt",
        id=f"r{recorded.id}",
        text=text or say("recorded", event=say.own(words(recorded.name))),
        event=recorded.name,
        event_ids=(recorded.id,),
        case=recorded.case,
        revision=recorded.revision,
        redacted=recorded.payload is None,
    )
    if attachment is None:
        return [receipt]
    return [receipt, Artifact(type="artifact", attachment=attachment, event_ids=receipt.event_ids)]


@lru_cache(maxsize=1024)
def _takes_say(method: Callable[..., object]) -> bool:
    return len(inspect.signature(method).parameters) > 1


def _own_words(event: Event, say: Say) -> tuple[str | None, Attachment | None]:
    kind, text, attachment = type(event), None, None
    if callable(method := getattr(kind, "receipt", None)):
        arguments = (event, say) if _takes_say(method) else (event,)
        text = call(f"{kind.__name__}.receipt", method, *arguments)
    if callable(method := getattr(kind, "artifact", None)):
        attachment = call(f"{kind.__name__}.artifact", method, event)
    if not isinstance(text, str | None) or not isinstance(attachment, Attachment | None):
        raise Defect(f"{kind.__name__}.receipt must return a string, and .artifact an Attachment")
    return text and storable(say.own(text)), attachment
