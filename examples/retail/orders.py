"""What a customer can do to an order. Every write waits for a click."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

from examples.retail import events
from examples.retail.customers import ADDRESS_QUESTIONS, customers
from examples.retail.records import Address, Catalogue, Customer, Item, Order, Payment, Reason, Variant
from examples.retail.tables import OrderTables
from turnledger import Choice, Confirmation, Facts, Further, Refused, Risk, Workflow

# The order and its customer commit together, so a gift card is never spent twice.
Buyer = Annotated[Customer, Further(customers, lambda order: order.user_id)]
ItemIds = Annotated[
    list[str], Field(min_length=1), Choice(lambda order: {item.item_id: item.name for item in order.items})
]
ASKS = {"payment_method_id": "Which payment method?"}
SWAP_ASKS = ASKS | {"new_item_ids": "Which item numbers do you want instead?"}


def order_workflow(catalogue: Catalogue) -> Workflow[Order]:
    orders = Workflow("order", Order, owner=lambda order: order.user_id, snapshots=OrderTables())

    async def look_up(order: Order, new_item_ids: list[str]) -> dict[str, Variant]:
        """A real shop would call its catalogue service here. The answer is stored with the command."""
        return {id: catalogue[id] for id in new_item_ids if id in catalogue}

    @orders.operation(
        asks={"reason": "Why do you want to cancel it?"},
        says=["cancel my order", "cancel order {case}", "cancel order {case} because it is {reason}"],
    )
    def cancel(order: Order, buyer: Buyer, reason: Reason) -> list[events.Cancelled | events.GiftCardUsed]:
        """Cancel a pending order and refund it."""
        order.require("pending", "cancelled")
        paid = order.paid()
        refunds = [used for id, amount in paid.items() for used in _charge(order, buyer, id, -amount)]
        order.status, order.cancel_reason = "cancelled", reason
        return [events.Cancelled(reason=reason, refund=sum(paid.values(), Decimal())), *refunds]

    @orders.operation(
        risk=Risk.SENSITIVE_DATA_CHANGE,
        confirmation=Confirmation.REVIEW_CARD,
        arguments=Address,
        asks=ADDRESS_QUESTIONS,
        says=[
            "change the address of order {case}",
            "ship order {case} to {address1} in {city} state {state} zip {zip}",
        ],
    )
    def change_address(order: Order, address: Address) -> events.ShippingAddressChanged | None:
        """Change where a pending order ships to."""
        order.require("pending", "changed")
        if address == order.address:
            return None
        order.address = address
        return events.ShippingAddressChanged(address=address)

    @orders.operation(asks=ASKS, says=["pay for order {case} with {payment_method_id}"])
    def change_payment(
        order: Order, buyer: Buyer, payment_method_id: str
    ) -> list[events.PaymentChanged | events.GiftCardUsed]:
        """Pay for a pending order in another way."""
        order.require("pending", "changed")
        if len(order.payment_history) != 1:
            raise Refused("The payment of this order has already been changed once.")
        first, method = order.payment_history[0], buyer.method_id(payment_method_id)
        if method == first.payment_method_id:
            raise Refused("The order is already paid that way.")
        _require_funds(buyer, method, first.amount)
        return [
            events.PaymentChanged(method=str(buyer.payment_methods[method]), amount=first.amount),
            *_charge(order, buyer, method, first.amount),
            *_charge(order, buyer, first.payment_method_id, -first.amount),
        ]

    @orders.operation(
        asks=SWAP_ASKS,
        says=["swap the {item_ids} in order {case} for {new_item_ids} using {payment_method_id}"],
    )
    def change_items(
        order: Order,
        buyer: Buyer,
        variants: Annotated[dict[str, Variant], Facts(look_up)],
        item_ids: ItemIds,
        new_item_ids: list[str],
        payment_method_id: str,
    ) -> list[events.ItemsChanged | events.GiftCardUsed]:
        """Swap items of a pending order, as its last change."""
        order.require("pending", "changed")
        lines, method = order.lines_of(item_ids), buyer.method_id(payment_method_id)
        old = [order.items[line] for line in lines]
        new, difference = _replacements(old, new_item_ids, variants)
        _require_funds(buyer, method, difference)
        for line, item in zip(lines, new, strict=True):
            order.items[line] = item
        order.status = "pending (item modified)"
        paid_with = str(buyer.payment_methods[method])
        return [
            events.ItemsChanged(old=old, new=new, difference=difference, method=paid_with),
            *_charge(order, buyer, method, difference),
        ]

    @orders.operation(
        asks=ASKS,
        says=[
            "return the {item_ids} from order {case}",
            "return the {item_ids} from order {case} to {payment_method_id}",
        ],
    )
    def return_items(
        order: Order, buyer: Buyer, item_ids: ItemIds, payment_method_id: str
    ) -> events.ReturnRequested:
        """Return items of a delivered order."""
        order.require("delivered", "returned")
        items = [order.items[line] for line in order.lines_of(item_ids)]
        method = buyer.method_id(payment_method_id)
        if method not in order.paid() and buyer.payment_methods[method].source != "gift_card":
            raise Refused("A refund goes to the original payment method or to a gift card.")
        order.status = "return requested"
        order.return_items, order.return_payment_method_id = sorted(item_ids), method
        return events.ReturnRequested(items=items, method=str(buyer.payment_methods[method]))

    @orders.operation(
        asks=SWAP_ASKS,
        says=["exchange the {item_ids} from order {case} for {new_item_ids} using {payment_method_id}"],
    )
    def exchange_items(
        order: Order,
        buyer: Buyer,
        variants: Annotated[dict[str, Variant], Facts(look_up)],
        item_ids: ItemIds,
        new_item_ids: list[str],
        payment_method_id: str,
    ) -> events.ExchangeRequested:
        """Exchange items of a delivered order."""
        order.require("delivered", "exchanged")
        old = [order.items[line] for line in order.lines_of(item_ids)]
        new, difference = _replacements(old, new_item_ids, variants)
        method = buyer.method_id(payment_method_id)
        _require_funds(buyer, method, difference)
        order.status = "exchange requested"
        order.exchange_items, order.exchange_new_items = sorted(item_ids), sorted(new_item_ids)
        order.exchange_payment_method_id, order.exchange_price_difference = method, difference
        paid_with = str(buyer.payment_methods[method])
        return events.ExchangeRequested(old=old, new=new, difference=difference, method=paid_with)

    @orders.query(says=["show order {case}", "show my order"])
    def show(order: Order) -> str:
        """Show an order's status, items and address."""
        items = "; ".join(f"{item}, ${item.price:,.2f}" for item in order.items)
        return f"Status: {order.status}. Items: {items}. Ships to {order.address}."

    @orders.query(says=["show the alternatives for order {case}"])
    def alternatives(order: Order) -> str:
        """List the available variants that an order's items can be swapped for."""
        products, held = {item.product_id for item in order.items}, {item.item_id for item in order.items}
        lines = [
            f"Item {id}: {variant}, ${variant.price:,.2f}"
            for id, variant in catalogue.items()
            if variant.available and variant.product_id in products and id not in held
        ]
        return "\n".join(lines) or "No other variant is available."

    return orders


def _replacements(
    old: list[Item], new_ids: list[str], variants: dict[str, Variant]
) -> tuple[list[Item], Decimal]:
    """The new items, and how much more they cost."""
    if len(old) != len(new_ids):
        raise Refused("Name one new item for each old one.", argument="new_item_ids")
    new = []
    for item, new_id in zip(old, new_ids, strict=True):
        variant = variants.get(new_id)
        if new_id == item.item_id:
            raise Refused(f"{item} cannot be swapped for itself.")
        if variant is None or variant.product_id != item.product_id:
            raise Refused(f"Item {new_id} is not a kind of {item.name}.")
        if not variant.available:
            raise Refused(f"{variant} is not available.")
        new.append(Item(**variant.model_dump(exclude={"available"})))
    return new, sum((b.price - a.price for a, b in zip(old, new, strict=True)), Decimal())


def _require_funds(buyer: Customer, method_id: str, amount: Decimal) -> None:
    balance = buyer.payment_methods[method_id].balance
    if balance is not None and balance < amount:
        raise Refused(f"The gift card holds ${balance:,.2f}, which does not cover ${amount:,.2f}.")


def _charge(order: Order, buyer: Customer, method_id: str, amount: Decimal) -> list[events.GiftCardUsed]:
    """A negative amount is a refund. Only a gift card's money moves at once."""
    order.payment_history.append(
        Payment(
            transaction_type="payment" if amount > 0 else "refund",
            amount=abs(amount),
            payment_method_id=method_id,
        )
    )
    card = buyer.payment_methods.get(method_id)
    if card is None or card.balance is None or not amount:
        return []
    card.balance -= amount
    return [events.GiftCardUsed(card=method_id, amount=amount, balance=card.balance).on(buyer)]
