import pytest
from pydantic import BaseModel

from tests.audit import clinic
from tests.audit.counter import Order, counter, customer, odd_turns
from turnledger import Audit, InvalidInput, Risk, erase


async def never(order):
    raise AssertionError("a rerun must use the stored facts")


async def test_unchanged_code_decides_every_turn_the_same_from_the_record_alone(day, database_url, sql):
    await odd_turns(day)
    report = await Audit(database_url, counter(fee=never)).rerun()
    assert (report.differences, report.not_rerun) == ((), {})
    assert [(report.turns,)] == sql("SELECT count(*) FROM turnledger.turns")


async def test_each_kind_of_changed_rule_is_found_in_the_turns_that_it_touches(day, database_url):
    async def differences(**change):
        report = await Audit(database_url, counter(**change)).rerun()
        return {(one.turn, one.part, *one.path): (one.recorded, one.rerun) for one in report.differences}

    asked, clicked = day.asked.turn_id, day.refunded.turn_id
    stricter = await differences(most=20)
    assert stricter[asked, "results", 0, "status"] == ("awaiting_confirmation", "rejected")
    assert stricter[clicked, "state", "order/381", "balance"] == (68, 100)
    assert stricter[clicked, "events", 0][1] is None
    assert {key[0] for key in stricter} == {asked, clicked}
    assert (asked, "cards") in {key[:2] for key in await differences(rounding=1)}
    assert (clicked, "sends", 0) in await differences(bank="another")
    guarded = await differences(note_risk=Risk.DESTRUCTIVE)
    assert guarded[day.noted.turn_id, "results", 0, "status"] == ("ready_to_execute", "awaiting_confirmation")


async def test_a_rerun_can_be_narrowed_to_a_case_a_conversation_or_a_time(day, database_url):
    other = await customer(day.client, "9", user="bob")
    last = await other.send("note mine on 9")
    audit = Audit(database_url, counter())
    assert (await audit.rerun(case=("order", "381"))).turns == 4
    assert (await audit.rerun(conversation=other.id)).turns == 1
    assert (await audit.rerun(since=(await audit.explain(last.turn_id)).at)).turns == 1
    assert (await Audit(database_url, counter(), account="other").rerun()).turns == 0
    with pytest.raises(InvalidInput, match="needs the application"):
        await Audit(database_url).rerun()


async def test_a_state_that_the_journal_never_saw_is_said_so_and_is_no_difference(day, database_url, sql):
    def write(balance):
        sql("UPDATE order_snapshots SET state = %s", f'{{"balance": {balance}, "notes": []}}')

    audit = Audit(database_url, counter())
    write(50)
    await day.chat.send("refund 1 of 381")
    assert (await audit.rerun()).turns == 5, "the state is still in its table"
    write(40)
    await day.chat.send("note later on 381")
    report = await audit.rerun()
    assert (report.turns, report.differences, report.not_rerun) == (5, (), {"state_not_journaled": 1})


async def test_erased_turns_are_counted_and_the_rest_still_rerun(day, database_url, sql):
    await (await customer(day.client, "9", user="bob")).send("note mine on 9")
    sql("UPDATE turnledger.outbox SET status = 'failed'")
    await erase(database_url, account="shop", user="ada", authority="dpo")
    report = await Audit(database_url, counter()).rerun()
    assert (report.turns, report.differences, report.not_rerun) == (1, (), {"erased": 4})


class Tagged(Order):
    tag: str = "none"


class Wrapped(BaseModel):
    era: int
    balance: int
    notes: list[str]


async def test_a_new_default_and_an_upcast_state_are_no_difference(day, run_app, database_url):
    assert (await Audit(database_url, counter(state=Tagged)).rerun()).differences == ()
    newer = counter(state=Wrapped, version=2, upcast=lambda _, old: old | {"era": old.get("era", 0) + 1})
    chat = await customer(await run_app(newer))
    for text in ("note one on 381", "note two on 381"):
        assert (await chat.send(text)).receipts
    report = await Audit(database_url, newer).rerun()
    assert (report.turns, report.differences) == (6, ())


async def test_a_receipt_whose_wording_was_edited_is_a_difference(run_app, database_url, sql):
    chat = await clinic.patient(await run_app(clinic.app), "ada", "1")
    [receipt] = (await chat.send("note rest on 1")).receipts
    sql("UPDATE turnledger.turns SET reply = replace(reply::text, 'Noted: rest', 'Noted: run')::json")
    [found] = (await Audit(database_url, clinic.app).rerun()).differences
    assert (found.part, found.path) == ("receipts", (receipt.id,))
    assert (found.recorded, found.rerun) == ("Noted: run", "Noted: rest")
