"""Ordinary application code and ordinary messages, from the words to the commit."""

from datetime import date, timedelta
from enum import Enum, auto
from typing import Annotated, Literal, NewType

import pytest
from pydantic import AfterValidator, BaseModel, FutureDate

from turnledger import Act, App, Constraint, Context, Event, Money, Propose, Risk, View, Workflow
from turnledger.domain.projection import Decision, Option

LOW = Risk.REVERSIBLE_LOW_RISK
Count = NewType("Count", int)


class Priority(Enum):
    HIGH = auto()
    LOW = auto()


class Job(BaseModel):
    name: str
    closed: bool = False
    deciding: bool = False
    due: date | None = None


class Did(Event, name="did"):
    what: str

    def receipt(self):
        return self.what


jobs = Workflow("job", Job, label=lambda job: job.name)


@jobs.operation(creates=True, risk=LOW, says=["new {name}"])
def new(name: str) -> tuple[Job, Did]:
    return Job(name=name), Did(what=name)


@jobs.operation(risk=LOW, says=["toggle {case}"])
def toggle(job: Job) -> Did:
    job.closed = not job.closed
    return Did(what=f"toggled {job.name}")


@jobs.operation(risk=LOW, says=["note {text}"], when=lambda job: not job.closed)
def note(job: Job, text: str) -> Did:
    return Did(what=text)


@jobs.operation(risk=LOW, says=["invite someone"])
def invite(job: Job, guest: str, day: date) -> Did:
    return Did(what=guest)


@jobs.operation(risk=LOW, says=["priority {level}", "set the priority"])
def rank(job: Job, level: Priority) -> Did:
    return Did(what=level.name)


@jobs.operation(risk=LOW, says=["order {count}"])
def order(job: Job, count: Count) -> Did:
    return Did(what=str(count))


@jobs.operation(risk=LOW, says=["start {day}"])
def start(job: Job, day: FutureDate) -> Did:
    return Did(what=str(day))


@jobs.operation(risk=LOW, says=["refund {amount}"])
def refund(job: Job, amount: Money | Literal["all"]) -> Did:
    return Did(what=amount if amount == "all" else str(amount.amount))


@jobs.operation(risk=LOW, says=["invoice {number}"])
def invoice(job: Job, number: Annotated[str, AfterValidator(lambda text: f"INV-{text}")]) -> Did:
    return Did(what=number)


@jobs.operation(says=["ship"])
def ship(job: Job, context: Context) -> Did:
    job.due = context.today + timedelta(days=1)
    return Did(what=str(job.due))


@jobs.operation(says=["pay"])
def pay(job: Job) -> tuple[Did, Propose]:
    return Did(what="paid"), Propose("reject", {"why": "paid"})


@jobs.operation(risk=LOW, says=["submit"])
def submit(job: Job) -> Did:
    job.deciding = True
    return Did(what="submitted")


@jobs.operation(via="card")
def reject(job: Job, why: str) -> Did:
    job.deciding = False
    return Did(what="rejected")


@jobs.projection
def stands(job: Job) -> View:
    card = Decision("Reject it?", [Option("reject", "Reject", "reject", text="why", declines=True)])
    return View("deciding", owner="user", card=card) if job.deciding else View("open")


@pytest.fixture
async def chat(run_app, clock):
    chat = await (await run_app(App(jobs, clock=clock))).conversation(account="firm", user="ada")
    await chat.send("new Roof")
    return chat


def done(reply):
    return [receipt.text for receipt in reply.receipts]


async def test_a_case_that_the_message_spoke_of_is_not_passed_over_for_another(chat):
    await chat.send("new Fence and toggle Roof")
    reply = await chat.send("toggle Roof and note wet")
    assert (done(reply), reply.card.kind) == (["toggled Roof"], "select_target")


async def test_a_pronoun_is_not_looked_for_in_labels(chat):
    await chat.send("new Fix it all")
    for text in ("toggle it", "toggle my job"):
        assert (await chat.send(text)).card.kind == "select_target"
    assert (await chat.send("toggle all")).notices[0].code == "unreadable"
    assert done(await chat.send("toggle the job Roof")) == ["toggled Roof"]


async def test_a_guessed_value_is_shown_even_after_its_act_waited_for_another(chat):
    for text in ("invite someone", "hang on", "tomorrow"):
        reply = await chat.send(text)
    assert not reply.receipts and "hang on" in reply.card.text


async def test_free_text_that_goes_on_into_a_condition_or_a_retraction_is_shown_first(chat):
    for text in ("late only if it rains", "early instead", "wet never mind"):
        reply = await chat.send(f"note {text}")
        assert not reply.receipts and text in reply.card.text
    assert done(await chat.send('note 5" and note 7"')) == ['5"', '7"']


async def test_a_phase_gets_its_card_back_when_the_card_behind_it_is_declined(chat):
    second = (await chat.click((await chat.send("submit")).card, "reject", text="too dear")).card
    assert (await chat.click(second, "decline")).card.title == "Reject it?"


async def test_a_numbered_enum_goes_by_its_names(chat):
    assert done(await chat.send("priority high")) == ["HIGH"]
    assert [b.label for b in (await chat.send("set the priority")).card.options[:2]] == ["high", "low"]


async def test_a_value_is_read_as_the_type_that_its_annotation_stands_for(chat):
    assert done(await chat.send("order 1.000", locale="it-IT")) == ["1000"]
    assert done(await chat.send("start 3 March 2099")) == ["2099-03-03"]
    assert done(await chat.send("refund 20 EUR and refund all")) == ["20", "all"]


async def test_a_validator_that_changes_its_own_result_stores_nothing(chat):
    reply = await chat.send("invoice 7")
    assert (done(reply), reply.notices[0].code) == ([], "command_failed")


async def test_all_that_a_click_confirmed_runs_before_a_proposed_card(chat):
    reply = await chat.click((await chat.send("pay and note dry")).card, "confirm")
    assert (done(reply), reply.card.title) == (["paid", "dry"], "Reject: Roof")


async def test_an_act_that_breaks_a_constraint_does_not_wait_for_its_case(chat):
    await chat.send("new Fence")
    reply = await chat.send(
        acts=[Act("job.toggle")], constraints=[Constraint(kind="keep_unchanged", acts=(0,))]
    )
    assert not reply.cards and reply.notices[0].code == "blocked_by_constraint"


async def test_a_date_on_a_card_does_not_move_with_the_clock(chat, clock):
    card = (await chat.send("ship")).card
    clock.advance(hours=23, minutes=59)
    reply = await chat.click(card, "confirm")
    assert (done(reply), reply.notices[0].code) == ([], "stale")
    assert done(await chat.click(reply.card, "confirm")) == [str(clock().date() + timedelta(days=1))]
