"""Receipts, made from events that were read back from the journal and from nothing else."""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from turnledger.domain.app import App
from turnledger.domain.application_code import call, log
from turnledger.domain.blocks import Artifact, Receipt, Reply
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


def check_claims(reply: Reply, read_back: Sequence[str]) -> None:
    """The last look at a reply, given the ids of the events that were read back."""
    unclaimed = set(read_back)
    for receipt in reply.receipts:
        if not unclaimed.issuperset(receipt.event_ids):
            raise Defect("A receipt cites an event that was not read back, or that another receipt cites")
        unclaimed.difference_update(receipt.event_ids)


@lru_cache(maxsize=1024)
def _method(kind: type[Event], name: str) -> tuple[Callable[..., Any] | None, bool]:
    """An event's optional method, and whether it takes a `Say`."""
    method = getattr(kind, name, None)
    return (method, len(inspect.signature(method).parameters) > 1) if callable(method) else (None, False)


def _own_words(event: Event, say: Say) -> tuple[str | None, Attachment | None]:
    kind = type(event)

    def ask(name: str) -> Any:
        method, takes_say = _method(kind, name)
        return method and call(f"{kind.__name__}.{name}", method, *((event, say) if takes_say else (event,)))

    text, attachment = ask("receipt"), ask("artifact")
    if not isinstance(text, str | None) or not isinstance(attachment, Attachment | None):
        raise Defect(f"{kind.__name__}.receipt must return a string, and .artifact an Attachment")
    return text and storable(say.own(text)), attachment
