"""A refund desk: money leaves only on a click, and only the provider's answer says that it arrived.

turnledger chat --app examples.refund_desk:app
"""

import tomllib
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from examples.refund_desk import refunds, services
from examples.refund_desk.order import Order, orders
from turnledger import App, Client, Conflict, Money

__all__ = ["Order", "app", "euros", "orders", "refunds", "seed"]

ITALIAN = tomllib.loads(Path(__file__).with_name("it.toml").read_text(encoding="utf-8"))

app = App(orders, wording={"it": ITALIAN}, senders=services.senders())


def euros(amount: int | str) -> Money:
    return Money(amount=Decimal(amount), currency="EUR")


async def seed(client: Client, account: str, user: str, *, today: date | None = None) -> None:
    """Orders 381 and 318, and order 402 in another account. All were delivered five days ago."""
    delivered = (today or datetime.now(UTC).date()) - timedelta(days=5)
    for number, in_account, customer, item, price in [
        ("381", account, "Ada Lovelace", "Headphones", 129),
        ("318", account, "Charles Babbage", "Keyboard", 189),
        ("402", f"not-{account}", "Mary Somerville", "Monitor", 240),
    ]:
        order = Order(number=number, customer=customer, item=item, delivered=delivered, balance=euros(price))
        with suppress(Conflict):  # It was seeded on an earlier day.
            await client.create_case(orders, number, order, account=in_account, owner=user)
