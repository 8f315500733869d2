import asyncio
from datetime import UTC, datetime, timedelta
from itertools import combinations, islice, product
from typing import Literal

import pytest

from tests.shop import LOW, Noted, Order, codes, customer, noting, orders
from turnledger import (
    Act,
    App,
    Audit,
    CardAnswer,
    Confirmation,
    Constraint,
    InvalidInput,
    Propose,
    Risk,
    Understanding,
    Workflow,
    erase,
)
from turnledger.domain.policy import CardKind, Origin, Policy, ReplyCodes
from turnledger.domain.reply_codes import _fresh_codes

desk = Workflow("desk", Order)


@desk.operation(risk=LOW, confirmation=Confirmation.REAUTHENTICATION)
def unlock(order: Order) -> Noted:
    return Noted(text="unlocked")


@desk.operation(risk=LOW)
def pack(order: Order, extras: list[Literal["bow", "box"]]) -> Noted:
    return Noted(text="+".join(extras))


@desk.operation(via="outside")
def quoted(order: Order) -> list[Noted | Propose]:
    return [Noted(text="quoted"), Propose("pack", {"extras": ["box"]})]


async def accepts_all(caller, card, proof):
    return True


cautious = App(orders, desk, verifier=accepts_all, reply_codes=ReplyCodes())
app = cautious.but(reply_codes=ReplyCodes(ceiling=Risk.IRREVERSIBLE))
CANCEL = [Act("order.cancel", "381")]


async def by_sms(chat, text="", **parts):
    return await chat.send(text, buttons=False, **parts)


def texts(reply):
    return [receipt.text for receipt in reply.receipts]


async def asked_to_cancel(client):
    chat = await customer(client, "381")
    return chat, *(button.code for button in (await by_sms(chat, acts=CANCEL)).card.options)


async def test_a_code_confirms_its_card_once_and_the_audit_knows_it_as_a_code(run_app, database_url):
    chat = await customer(await run_app(app), "381")
    asked = await by_sms(chat, "cancel my order")
    confirm, decline = (button.code for button in asked.card.options)
    assert asked.as_text().endswith(f"Confirm: reply {confirm}\nDecline: reply {decline}")
    done = await by_sms(chat, f"\u00a0{confirm.lower()}. \n")
    again = await by_sms(chat, decline)
    assert (texts(done), codes(again), again.receipts) == (
        ["Cancelled."],
        ["already_resolved"],
        done.receipts,
    )

    audit = Audit(database_url, app, account="shop")
    assert not (await audit.verify()).findings
    [command] = (await audit.explain(done.turn_id)).commands
    assert (command.origin.kind, command.origin.ceiling) == ("reply_code", "irreversible")
    assert command.authorized
    same, lowered = await audit.rerun(), await Audit(database_url, cautious, account="shop").rerun()
    assert (same.turns, same.differing_turns) == (3, 0)
    assert {difference.turn for difference in lowered.differences} == {done.turn_id}


async def test_nothing_but_the_exact_code_on_a_channel_with_no_buttons_confirms(run_app):
    chat, confirm, _ = await asked_to_cancel(await run_app(app))
    for text in ("yes", f"not {confirm}", f"{confirm}?", f"{confirm}..", confirm[1:], f"9{confirm}"):
        reply = await by_sms(chat, text)
        assert not reply.receipts
        assert reply.card.options[0].code == confirm
    assert codes(reply) == ["unknown_code"]
    assert "codes" in (await by_sms(chat, "yes")).notices[0].text
    with_buttons = await chat.send(confirm)
    assert not (with_buttons.receipts or with_buttons.card.message)
    held = await by_sms(chat, confirm, constraints=[Constraint(kind="do_not_submit")])
    assert codes(held) == ["blocked_by_constraint"]
    assert texts(await by_sms(chat, confirm)) == ["Cancelled."]


async def test_a_model_never_sees_a_code_and_cannot_stand_in_for_one(run_app):
    class Eager(list):
        async def understand(self, scene):
            self.append(scene.turn.input.text)
            return Understanding(card_answer=CardAnswer(card=scene.cards[0].id, option="confirm"))

    eager = Eager(["asked"])
    chat, confirm, _ = await asked_to_cancel(await run_app(app.but(interpreter=eager)))
    assert codes(await by_sms(chat, "sure")) == ["channel_not_allowed"]
    assert codes(await by_sms(chat, "77XXXX")) == ["unknown_code"]
    assert texts(await by_sms(chat, confirm)) == ["Cancelled."]
    assert eager == ["asked", "sure"]


async def test_an_old_code_never_answers_a_newer_card(run_app):
    now = [datetime.now(UTC)]
    client = await run_app(app.but(clock=lambda: now[0]))
    chat, replaced, _ = await asked_to_cancel(client)
    outdated = (await by_sms(chat, acts=CANCEL)).card.options[0].code
    assert codes(await by_sms(chat, replaced)) == ["not_active"]
    await chat.send(acts=noting("a change"))
    stale = await by_sms(chat, outdated)
    latest = stale.card.options[0].code
    assert (codes(stale), len({replaced, outdated, latest})) == (["stale"], 3)
    assert codes(await by_sms(await customer(client, key="other"), latest)) == ["unknown_code"]
    now[0] += timedelta(days=2)
    assert codes(await by_sms(chat, latest)) == ["expired"]
    assert (await client.load_case(orders, "381", account="shop")).state.status == "paid"


async def test_above_the_ceiling_a_code_can_only_decline_even_one_that_was_sent_out_before(run_app):
    _, confirm, decline = await asked_to_cancel(await run_app(app))
    chat = await customer(await run_app(cautious))
    refused = await by_sms(chat, confirm)
    assert codes(refused) == ["code_not_allowed"]
    assert refused.card.text.endswith(f"Confirm: not possible by message\nDecline: reply {decline}")
    assert codes(await by_sms(chat, decline)) == ["declined"]


async def test_a_card_that_needs_proof_has_no_code_a_choice_has_one_and_so_has_a_late_card(run_app):
    client = await run_app(app)
    await client.create_case(desk, "1", Order(), account="shop", owner="ada")
    chat = await customer(client)
    assert (await by_sms(chat, acts=[Act("desk.unlock")])).card.options[0].code is None
    card = (await by_sms(chat, acts=[Act("desk.pack")], locale="it")).card
    assert f"rispondi {card.choices[0].code}" in card.text
    assert texts(await by_sms(chat, card.choices[0].code)) == ["Noted: bow"]
    await client.deliver(account="shop", source="post", key="1", operation="desk.quoted", case="1")
    async with asyncio.timeout(60):
        while not (late := (await chat.turns())[-1]).reply or late.by_user:
            await asyncio.sleep(0.05)
    assert texts(await by_sms(chat, late.reply.card.options[0].code)) == ["Noted: box"]


async def test_an_application_must_opt_in(run_app, sql):
    chat = await customer(await run_app(App(orders)), "381")
    with pytest.raises(InvalidInput, match="reply_codes"):
        await by_sms(chat, acts=CANCEL)
    assert sql("SELECT count(*) FROM turnledger.turns") == [(0,)]


def test_a_code_satisfies_no_policy_above_its_ceiling_nor_any_that_needs_proof_or_a_professional():
    stronger = ("reauthentication", "qualified_signature", "human_professional_review")
    risks = list(Risk)
    for risk, confirmation, kind, ceiling in product(risks, Confirmation, CardKind.__args__, [None, *risks]):
        policy = Policy(risk=risk, confirmation=confirmation)
        satisfied = policy.satisfied_by(
            Origin(kind="reply_code", card_kind=kind, ceiling=ceiling, verified=True)
        )
        if confirmation in stronger or ceiling is None or risks.index(risk) > risks.index(ceiling):
            assert satisfied == policy.satisfied_by(Origin(kind="direct_safe_user_act"))
        elif kind == "confirm_command":
            assert satisfied


def test_one_wrong_letter_never_leads_to_another_option():
    for one, other in combinations(islice(_fresh_codes("turn", 7), 200), 2):
        assert sum(a != b for a, b in zip(one, other, strict=True)) >= 2


async def test_an_erased_card_leaves_no_text_and_its_code_answers_nothing(run_app, database_url, sql):
    client = await run_app(app)
    chat, confirm, _ = await asked_to_cancel(client)
    await erase(database_url, account="shop", case=("order", "381"), authority="a request")
    assert "Confirm" not in str(sql("SELECT reply::text FROM turnledger.turns"))
    await customer(client, "382")
    assert (await by_sms(chat, acts=[Act("order.cancel", "382")])).card.options[0].code[0] == "2"
    assert codes(await by_sms(chat, confirm)) == ["unknown_code"]
