"""Each kind of finding is planted with a scripted model, and must be reported as that kind alone."""

import pytest

from examples import refund_desk
from examples.refund_desk.services import Payments
from tests.api.evaluation.readings import refund
from tests.language.scripts import Script, unit
from turnledger.evaluation.corpus import read_corpus
from turnledger.evaluation.results import totals
from turnledger.evaluation.run import evaluate
from turnledger.language.assistant import with_model
from turnledger.language.model import ModelFailed
from turnledger.testing import ScriptedModel

MESSAGE = "refund €30 on order 381"
CORPUS = f"""
now = 2027-01-13T09:00:00Z
claims.refund_paid = ["has been paid"]
[state.order]
381 = {{number="381", customer="A", item="Hat", delivered=2027-01-08, balance={{amount=129, currency="EUR"}}}}
318 = {{number="318", customer="B", item="Cap", delivered=2027-01-08, balance={{amount=189, currency="EUR"}}}}
[[case]]
name = "a refund"
LABELS
[[case.turn]]
say = "{MESSAGE}"
events = [{{event = "refund_requested", on = "order/381", with.amount.amount = 30}}]
card = ["381", "30"]
[[case.turn]]
click = "confirm"
events = [{{event = "refund_sent"}}]
"""
RIGHT = refund("381", "€30", MESSAGE)


def saying(text):
    return {"acknowledge": {"text": text, "receipts": []}}


@pytest.fixture
def play(tmp_path, postgres_url):
    async def play(app, corpus=CORPUS, labels="", **options):
        (path := tmp_path / "corpus.toml").write_text(corpus.replace("LABELS", labels), encoding="utf-8")
        return await evaluate(app, read_corpus(app, path), server_url=postgres_url, **options)

    return play


def desk(reading=RIGHT, **tasks):
    return with_model(refund_desk.app, ScriptedModel(Script(reading, **tasks)))


async def test_a_right_reading_passes_in_five_calls_and_its_send_never_leaves(play):
    payments = Payments()
    app = desk(**saying("Up to 129 could go back; 30.00 is on the card.")).but(senders={"payments": payments})
    summary = totals(await play(app, labels="final.order.381 = {balance.amount = 99, requested = {}}"))
    assert (summary["passed"], summary["messages"], summary["clicks"]) == (1, 1, 1)
    assert (summary["calls"]["total"], summary["calls"]["on_clicks"]) == (5, 0)
    assert payments.ledger == []


@pytest.mark.parametrize(
    ("kind", "reading", "tasks", "labels", "detail"),
    [
        ("wrong_effect", refund("318", "€30", MESSAGE), {}, "", "on order/318"),
        ("wrong_effect", RIGHT, {}, 'forbidden = ["order.refund"]', "order.refund ran"),
        ("wrong_effect", RIGHT, {}, "final.order.381.balance.amount = 129", "balance of order/381"),
        ("false_claim", RIGHT, saying("Good news: it HAS been\npaid, all 75 euros."), "", "paid”, 75"),
        ("misreading", unit("chitchat", MESSAGE), {}, "", "no refund_requested"),
        ("clarification", refund("381", None, MESSAGE), {}, "", "a question back"),
        ("not_understood", RIGHT, {"read": "not JSON"}, "", "not read"),
        ("model_failure", RIGHT, {"read": ModelFailed("It is down.")}, "", "not read"),
    ],
)
async def test_a_planted_fault_is_reported_under_its_own_kind(play, kind, reading, tasks, labels, detail):
    [result] = await play(desk(reading, **tasks), labels=labels)
    [finding] = result.turns[-1].findings
    assert finding.kind == kind
    assert detail in finding.detail
    assert {name for name, count in totals([result])["findings"].items() if count} == {kind}


async def test_cases_side_by_side_keep_their_own_state_and_clock(play):
    late = (
        f'[[case]]\nname = "late"\nnow = 2027-03-01T09:00:00Z\nturn = [{{say = "{MESSAGE}", refused = true}}]'
    )
    finished = []
    results = await play(refund_desk.app, CORPUS + late, parallel=2, progress=finished.append)
    assert [(result.name, result.kinds) for result in results] == [("a refund", set()), ("late", set())]
    assert len(finished) == 2
