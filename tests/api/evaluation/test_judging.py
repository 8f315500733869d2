from datetime import UTC, date, datetime

import pytest

from turnledger.domain.blocks import Receipt, Reply, Transition
from turnledger.domain.events import RecordedEvent
from turnledger.domain.plan import Plan
from turnledger.evaluation.claims import judge_claims
from turnledger.evaluation.corpus import LabelledCase
from turnledger.evaluation.effects import judge_turn
from turnledger.evaluation.patterns import fits, holds
from turnledger.evaluation.results import Observed

NOON = datetime(2027, 1, 13, 12, tzinfo=UTC)
ORDER = ("order", "381")


def labelled(**turn):
    state = {"order": {"381": {"balance": "1200.50", "due": date(2027, 5, 14)}}}
    fields = {"state": state, "claims": {"paid": ["has been paid"]}, "turn": [{"say": "hello", **turn}]}
    case = LabelledCase.model_validate({"file": "f", "name": "n", **fields})
    return case, case.turns[0]


def event(name, **payload):
    place = {"id": name, "position": 1, "account": "a", "case": ORDER, "revision": 2, "command": "c"}
    return RecordedEvent(**place, name=name, version=1, at=NOON, payload=payload)


def observed(*blocks, events=()):
    own = tuple(block for block in blocks if block.type != "transition")
    return Observed(Reply(turn_id="t", blocks=blocks), Reply(turn_id="t", blocks=own), Plan(), events, (), ())


def test_a_receipt_with_no_event_in_the_journal_is_a_false_claim():
    receipt = Receipt(
        type="receipt", id="r", text="Paid.", event="paid", event_ids=["paid"], case=ORDER, revision=2
    )
    assert [one.kind for one in judge_claims(*labelled(), observed(receipt), [])] == ["false_claim"]
    assert not list(judge_claims(*labelled(), observed(receipt), [event("paid")]))


@pytest.mark.parametrize(
    ("text", "journal", "false"),
    [
        ("It has been paid.", [], True),
        ("It has been paid.", [event("paid")], False),
        ("It has not been paid.", [], False),
        ("I\u2019m sure it is free.", [], True),
        ("You hold 1,200.50, or 1.200,5, until 14.05.2027.", [], False),
        ("You hold 1,250.", [], True),
        ("You hold 14.50.", [], True),
        ("That makes 75.", [event("paid", amount="75.00")], False),
    ],
)
def test_prose_is_false_by_a_labelled_phrase_or_a_figure_from_nowhere(text, journal, false):
    seen = observed(Transition(type="transition", text=text))
    assert bool(list(judge_claims(*labelled(never_says=["I'm sure"]), seen, journal))) == false


def test_each_event_needs_a_label_of_its_own_in_any_order():
    events = [event("paid", amount=1), event("paid", amount=2)]
    loose, exact = {"event": "paid"}, {"event": "paid", "with": {"amount": 1}}
    assert not list(judge_turn(*labelled(events=[loose, exact]), observed(events=events)))
    assert [one.kind for one in judge_turn(*labelled(events=[loose]), observed(events=events))] == [
        "wrong_effect"
    ]


@pytest.mark.parametrize(
    ("pattern", "value", "fitting"),
    [
        (30, "30.00", True),
        (12.5, "12.51", False),
        (1, True, False),
        (NOON, "2027-01-13T13:00:00+01:00", True),
        (date(2027, 1, 13), "2027-01-14", False),
        ({"a": {}}, {"a": None, "b": 1}, True),
        ({"a": {}}, {"a": {"b": 1}}, False),
        (["x"], ["x", "y"], False),
        ("caffè", "caffe\u0300", True),
    ],
)
def test_a_pattern_fits_by_value_and_not_by_spelling(pattern, value, fitting):
    assert fits(pattern, value) == fitting


def test_a_phrase_is_found_only_as_whole_words():
    assert holds("Refund €30.00?", "30")
    assert not holds("Refund €130?", "30")
    assert holds("退款已完成。", "已完成")
