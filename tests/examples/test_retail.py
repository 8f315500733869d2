from decimal import Decimal

import pytest

from examples.retail import app, seed
from turnledger import Act

ADDRESS = {"address1": "1 Elm Street", "city": "Austin", "state": "TX", "zip": "73301"}


@pytest.fixture
async def client(run_app):
    client = await run_app(app)
    await seed(client, "shop", "ada")
    return client


@pytest.fixture
async def chat(client):
    return await client.conversation(account="shop", user="ada")


async def confirm(chat, text="", **parts):
    asked = await chat.send(text, **parts)
    assert asked.card and not asked.receipts, asked.as_text()
    reply = await chat.click(asked.card, "confirm")
    assert reply.receipts, reply.as_text()
    return reply


def swap(old, new, method="card"):
    return {"item_ids": old, "new_item_ids": new, "payment_method_id": method}


def gift_balance(sql):
    return sql("SELECT balance FROM retail.payment_methods WHERE (user_id, id) = ('ada', 'gift')")[0][0]


async def test_each_write_can_be_typed_and_lands_in_the_tables(client, chat, sql):
    await confirm(chat, "ship order 1001 to 1 Elm Street in Austin state TX zip 73301")
    await confirm(chat, "pay for order 1001 with paypal")
    await confirm(chat, "swap the kettle in order 1001 for 12 using my gift card")
    assert gift_balance(sql) == Decimal("35.40")
    await confirm(chat, "cancel order 1002 because it is no longer needed")
    assert gift_balance(sql) == Decimal("59.40")
    await confirm(chat, "return the lamp from order 1003 to my credit card")
    await confirm(chat, "change my address to 2 Oak Road in Reno state NV zip 89501")
    await seed(client, "shop", "bob")
    bob = await client.conversation(account="shop", user="bob")
    await confirm(bob, "exchange the lamp from order 1006 for 21 using paypal")

    assert sql(
        "SELECT id, status, address ->> 'city', return_items, exchange_price_difference FROM retail.orders "
        "WHERE status <> 'pending' ORDER BY id"
    ) == [
        ("1001", "pending (item modified)", "Austin", None, None),
        ("1002", "cancelled", "Dayton", None, None),
        ("1003", "return requested", "Dayton", ["22"], None),
        ("1006", "exchange requested", "Dayton", None, Decimal("4.01")),
    ]
    assert sql(
        "SELECT transaction_type, amount::text, payment_method_id FROM retail.payments "
        "WHERE order_id = '1001' ORDER BY line"
    ) == [
        ("payment", "63.90", "card"),
        ("payment", "63.90", "paypal"),
        ("refund", "63.90", "card"),
        ("payment", "14.60", "gift"),
    ]
    assert sql("SELECT address ->> 'city' FROM retail.customers ORDER BY id") == [("Reno",), ("Dayton",)]


async def test_what_the_policy_forbids_raises_no_card_and_writes_nothing(client, chat, sql):
    await seed(client, "shop", "bob")
    events = sql("SELECT count(*) FROM turnledger.events")
    back = {"item_ids": ["22"], "payment_method_id": "card"}
    for operation, case, arguments, told in [
        ("order.cancel", "1003", {"reason": "no longer needed"}, "Only a pending order"),
        ("order.change_address", "1003", ADDRESS, "Only a pending order"),
        ("order.change_payment", "1003", {"payment_method_id": "paypal"}, "Only a pending order"),
        ("order.change_items", "1003", swap(["22"], ["21"]), "Only a pending order"),
        ("order.return_items", "1002", back | {"item_ids": ["21"]}, "Only a delivered order"),
        ("order.exchange_items", "1002", swap(["21"], ["22"]), "Only a delivered order"),
        ("order.cancel", "1004", {"reason": "no longer needed"}, "not_found"),
        ("customer.change_address", "bob", ADDRESS, "not_found"),
        ("order.cancel", "1001", {"reason": "too dear"}, "invalid_argument"),
        ("order.change_items", "1001", swap(["11"], ["13"]), "not available"),
        ("order.change_items", "1001", swap(["11"], ["22"]), "not a kind of Kettle"),
        ("order.change_items", "1001", swap(["11"], ["11"]), "for itself"),
        ("order.change_items", "1001", swap(["11", "11"], ["12", "12"]), "that many"),
        ("order.change_items", "1001", swap(["11", "21"], ["12"]), "one new item for each"),
        ("order.exchange_items", "1003", swap(["31"], ["32"], "gift"), "does not cover $67.75"),
        ("order.change_payment", "1001", {"payment_method_id": "gift"}, "does not cover $63.90"),
        ("order.change_payment", "1001", {"payment_method_id": "card"}, "already paid that way"),
        ("order.return_items", "1003", back | {"payment_method_id": "paypal"}, "original payment method"),
        ("order.return_items", "1003", back | {"payment_method_id": "cash"}, "Choose one of your"),
    ]:
        fresh = await client.conversation(account="shop", user="ada")
        reply = await fresh.send(acts=[Act(operation, case, arguments)])
        assert any(told in f"{n.code} {n.text}" for n in reply.notices), (operation, reply.as_text())
        assert not [card for card in reply.cards if card.kind in ("confirm_command", "review_changes")]
    assert sql("SELECT count(*) FROM turnledger.events") == events


async def test_cancelling_after_a_change_of_payment_refunds_once(chat, sql):
    await confirm(chat, "pay for order 1002 with paypal")
    reply = await confirm(chat, "cancel order 1002 because it is ordered by mistake")
    assert reply.receipts[0].text == "The order is cancelled, with a refund of $24.00."
    assert gift_balance(sql) == Decimal("74.00")


async def test_seeding_again_changes_nothing(client, chat, sql):
    await confirm(chat, "cancel order 1001 because it is ordered by mistake")
    await seed(client, "shop", "ada")
    assert sql("SELECT status FROM retail.orders ORDER BY id") == [
        ("cancelled",),
        ("pending",),
        ("delivered",),
    ]


@pytest.mark.parametrize(
    ("update", "check"),
    [
        (
            "UPDATE retail.orders SET address = address || '{\"city\": \"Reno\"}' WHERE id = '1001'",
            "SELECT address ->> 'city' = 'Reno' FROM retail.orders WHERE id = '1001'",
        ),
        (
            "UPDATE retail.order_items SET price = 1 WHERE (order_id, line) = ('1001', 2)",
            "SELECT price = 1 FROM retail.order_items WHERE (order_id, line) = ('1001', 2)",
        ),
    ],
    ids=["order", "item"],
)
async def test_a_plain_update_under_an_open_card_makes_the_click_stale_and_survives(chat, sql, update, check):
    asked = await chat.send("cancel order 1001 because it is no longer needed")
    sql(update)
    stale = await chat.click(asked.card, "confirm")
    assert [notice.code for notice in stale.notices] == ["stale"] and not stale.receipts
    assert sql("SELECT status FROM retail.orders WHERE id = '1001'") == [("pending",)]

    assert (await chat.click(stale.card, "confirm")).receipts
    assert sql("SELECT status FROM retail.orders WHERE id = '1001'") == [("cancelled",)]
    assert sql(check) == [(True,)]


async def test_questions_are_answered_from_the_records_and_the_catalogue(chat):
    reply = await chat.send("show order 1002. show the alternatives for order 1001. show my payment methods")
    assert [answer.text for answer in reply.answers] == [
        "Status: pending. Items: Lamp (white), $24.00. Ships to 12 Mill Lane, Dayton, OH 45402, USA.",
        "Item 12: Kettle (glass), $54.50\nItem 22: Lamp (green), $19.99",
        "credit card 4242\ngift card: $50.00\npaypal",
    ]
