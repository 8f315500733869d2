"""A made-up catalogue, and a customer with three orders to try things on."""

from contextlib import suppress
from decimal import Decimal
from itertools import count

from examples.retail.customers import customers
from examples.retail.records import Address, Customer, Item, Order, Payment, PaymentMethod, Status, Variant
from turnledger import Client, Conflict, NotFound

CATALOGUE = {
    id: Variant(
        item_id=id, product_id=id[0], name=name, price=Decimal(price), options=options, available=available
    )
    for id, name, price, options, available in [
        ("11", "Kettle", "39.90", {"finish": "steel"}, True),
        ("12", "Kettle", "54.50", {"finish": "glass"}, True),
        ("13", "Kettle", "89.00", {"finish": "copper"}, False),
        ("21", "Lamp", "24.00", {"color": "white"}, True),
        ("22", "Lamp", "19.99", {"color": "green"}, True),
        ("31", "Backpack", "72.25", {"size": "small"}, True),
        ("32", "Backpack", "140.00", {"size": "large"}, True),
    ]
}
HOME = Address(address1="12 Mill Lane", city="Dayton", state="OH", zip="45402")


def new_customer(user: str) -> Customer:
    methods = {
        "card": PaymentMethod(source="credit_card", brand="visa", last_four="4242"),
        "gift": PaymentMethod(source="gift_card", balance=Decimal("50.00")),
        "paypal": PaymentMethod(source="paypal"),
    }
    return Customer(
        user_id=user,
        first_name="Sample",
        last_name="Customer",
        email="customer@example.com",
        address=HOME,
        payment_methods=methods,
    )


def new_order(user: str, status: Status, item_ids: list[str], paid_with: str) -> Order:
    items = [Item(**CATALOGUE[id].model_dump(exclude={"available"})) for id in item_ids]
    total = sum((item.price for item in items), Decimal())
    payment = Payment(transaction_type="payment", amount=total, payment_method_id=paid_with)
    return Order(user_id=user, status=status, address=HOME, items=items, payment_history=[payment])


async def seed(client: Client, account: str, user: str) -> None:
    """The account's first user gets orders 1001 to 1003, the next 1004 to 1006. Safe to call again."""
    try:
        await client.create_case(customers, user, new_customer(user), account=account)
    except Conflict:  # This customer was erased, or was made in another way.
        return
    orders = [
        new_order(user, "pending", ["11", "21"], "card"),
        new_order(user, "pending", ["21"], "gift"),
        new_order(user, "delivered", ["31", "22"], "card"),
    ]
    for number in map(str, count(1001)):
        try:
            if (await client.load_case("order", number, account=account)).owner == user:
                orders.pop(0)
        except NotFound:
            with suppress(Conflict):  # The id of an erased case stays taken.
                await client.create_case("order", number, orders[0].model_dump(), account=account)
                orders.pop(0)
        if not orders:
            break
