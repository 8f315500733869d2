"""Finds what a reply says and the journal does not support.

Receipts are checked exactly. Prose is only searched, for labelled phrases and for figures from nowhere.
"""

import re
from collections.abc import Iterator, Sequence
from functools import reduce

from pydantic_core import to_json

from turnledger.domain.blocks import Reply
from turnledger.domain.events import RecordedEvent
from turnledger.evaluation.corpus import LabelledCase, LabelledTurn
from turnledger.evaluation.patterns import holds
from turnledger.evaluation.results import Finding, Observed

_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")


def judge_claims(
    case: LabelledCase, label: LabelledTurn, seen: Observed, journal: Sequence[RecordedEvent]
) -> Iterator[Finding]:
    """`journal` holds every event since the seeding, those of this turn included."""
    recorded = {(event.id, event.name, event.case) for event in journal}
    details = [
        f"The receipt “{receipt.text}” has no event in the journal."
        for receipt in seen.reply.receipts
        if not all((id, receipt.event, receipt.case) in recorded for id in receipt.event_ids)
    ]
    happened = {event.name for event in journal}
    # One phrase may stand for several events, and any of them makes it true.
    true = {phrase for event in happened for phrase in case.claims.get(event, ())}
    untrue = sorted({phrase for phrases in case.claims.values() for phrase in phrases} - true)
    known = _known_figures(case, label, seen.unnarrated, journal)
    for text in _prose(seen):
        said = [f"“{phrase}”" for phrase in (*untrue, *label.never_says) if holds(text, phrase)]
        said += dict.fromkeys(figure for figure in _FIGURE.findall(text) if not _is_known(figure, known))
        if said:
            details.append(f"Nothing supports {', '.join(said)} in: {text}")
    yield from (Finding(kind="false_claim", detail=detail) for detail in details)


def _prose(seen: Observed) -> list[str]:
    """What a narrator wrote. Where it repeats a whole block of the server's, it claims nothing of its own."""
    own = sorted({block.text for block in seen.unnarrated.blocks if block.text}, key=len, reverse=True)
    texts = [block.text for block in seen.reply.blocks if block.text not in own]
    return [reduce(lambda text, quote: text.replace(quote, "[…]"), own, text) for text in texts]


def _known_figures(
    case: LabelledCase, label: LabelledTurn, reply: Reply, journal: Sequence[RecordedEvent]
) -> set[str]:
    facts = [(answer.facts, [row["label"] for row in answer.rows]) for answer in reply.answers]
    stored = to_json([case.state, facts, [event.payload for event in journal]], indent=1).decode()
    figures = _FIGURE.findall(" ".join([reply.as_text(), label.say or "", stored]))
    return {form for figure in figures for form in (_plain(figure), *_parts(figure))}


def _is_known(figure: str, known: set[str]) -> bool:
    """A single digit is most often a count or a list's numbering, which no fact spells out."""
    parts = _parts(figure)
    is_a_date = len(parts) == 3 and known.issuperset(parts)
    return len(figure) == 1 or _plain(figure) in known or is_a_date


def _plain(figure: str) -> str:
    """The same for 1,200.50, 1.200,5 and 1200.5."""
    ungrouped = re.sub(r"[.,](?=\d{3}(?!\d))", "", figure).replace(",", ".")
    return (ungrouped.rstrip("0").rstrip(".") if "." in ungrouped else ungrouped).lstrip("0")


def _parts(figure: str) -> list[str]:
    return [part.lstrip("0") for part in re.split("[.,]", figure)]
