"""Reads Schema-Guided Dialogue files, and turns a user turn's labels into what a client would send."""

import gzip
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.sgd_workflows import Values

Frame = Mapping[str, Any]


@dataclass(frozen=True)
class Step:
    """One service's share of a user turn, and what the service did next. It holds no call's parameters."""

    service: str
    click: str | None
    inform: dict[str, Any] | None
    offer: Values
    answer: dict[str, Any] | None


def load(path: Path) -> Any:
    data = path.read_bytes()
    return json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)


def steps(dialogue: Frame) -> Iterator[Step]:
    turns = dialogue["turns"]
    mentions = _Mentions()
    for number, turn in enumerate(turns):
        for frame in turn["frames"]:
            if turn["speaker"] == "USER":
                before, after = (_frame(turns, number + by, frame["service"]) for by in (-1, 1))
                yield _step(frame, before, after, mentions.carried_into(frame))
            mentions.note(frame)


def _step(frame: Frame, before: Frame, after: Frame, carried: Values) -> Step:
    said, heard, next_said = _acts(frame), _acts(before), _acts(after)
    on_a_card = "CONFIRM" in heard or {"NOTIFY_FAILURE", "OFFER"} <= heard
    click = (
        ("confirm" if "AFFIRM" in said else "decline" if "NEGATE" in said else None) if on_a_card else None
    )
    intents = _values(frame, "INFORM_INTENT") or ("AFFIRM_INTENT" in said and _values(before, "OFFER_INTENT"))
    values = ({} if click == "confirm" else carried) | _values(frame, "SELECT") | _values(frame, "INFORM")
    inform = None
    if values or intents or "SELECT" in said:
        inform = {
            "values": values,
            "intent": intents["intent"] if intents else None,
            "select": "SELECT" in said,
        }
    offer = _values(after, "OFFER")
    answer: dict[str, Any] | None = None
    if "NOTIFY_SUCCESS" in next_said:
        offer, answer = {}, {"result": next(iter(after.get("service_results", ())), {})}
    elif "NOTIFY_FAILURE" in next_said:
        offer, answer = {}, {"counter_offer": offer}
    return Step(frame["service"], click, inform, offer, answer)


class _Mentions:
    """With several services, "book a cab there" has no act for "there". Only the labelled state has it."""

    def __init__(self) -> None:
        self._canonical: dict[str, dict[str, str]] = {}
        self._states: dict[str, Mapping[str, list[str]]] = {}

    def note(self, frame: Frame) -> None:
        known = self._canonical.setdefault(frame["service"], {})
        for result in frame.get("service_results", ()):
            known |= {value.casefold(): value for value in result.values()}
        for action in frame["actions"]:
            for words, value in zip(action["values"], action["canonical_values"], strict=True):
                known[words.casefold()] = known[value.casefold()] = value
        if "state" in frame:
            self._states[frame["service"]] = frame["state"]["slot_values"]

    def carried_into(self, frame: Frame) -> Values:
        service = frame["service"]
        earlier = self._states.get(service, {})
        return {
            slot: known[words.casefold()]
            for other, known in self._canonical.items()
            for slot, wordings in frame["state"]["slot_values"].items()
            if other != service and set(wordings).isdisjoint(earlier.get(slot, ()))
            for words in wordings
            if words.casefold() in known
        }


def _frame(turns: list[Frame], number: int, service: str) -> Frame:
    frames = turns[number]["frames"] if 0 <= number < len(turns) else ()
    return next((frame for frame in frames if frame["service"] == service), {"actions": ()})


def _acts(frame: Frame) -> set[str]:
    return {action["act"] for action in frame["actions"]}


def _values(frame: Frame, act: str) -> Values:
    return {
        action["slot"]: action["canonical_values"][0]
        for action in frame["actions"]
        if action["act"] == act and action["canonical_values"]
    }
