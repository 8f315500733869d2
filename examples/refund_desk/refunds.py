"""Asking for a refund, confirming it, and what the payment provider and the back office report."""

from datetime import date, timedelta

from examples.refund_desk import events
from examples.refund_desk.order import Order, orders
from turnledger import Confirmation, Context, Money, Refused, Risk, Send

WINDOW = timedelta(days=30)


def _last_day(order: Order) -> date:
    return order.delivered + WINDOW


def _obstacle(order: Order, context: Context) -> str | None:
    if order.pending:
        return context.say("A refund of {amount} is still pending.", amount=order.pending)
    if not order.balance.amount:
        return context.say("This order is refunded in full.")
    if context.today > _last_day(order):
        return context.say("The refund window closed on {day}.", day=_last_day(order))
    return None


def _check_amount(order: Order, amount: Money, context: Context) -> None:
    if amount.currency != order.balance.currency or not 0 < amount.amount <= order.balance.amount:
        text = context.say("A refund must be above zero and at most {balance}.", balance=order.balance)
        raise Refused(text, argument="amount")
    if amount.amount != round(amount.amount, 2):
        raise Refused("A refund is paid in whole cents.", argument="amount")


@orders.operation(
    risk=Risk.REVERSIBLE_LOW_RISK,
    says=[
        "refund {amount} on order {case}",
        "refund {amount} on {case}",
        "refund {amount}",
        "refund order {case}",
        "I want {amount} back on order {case}",
        "I want {amount} back on {case}",
        "rimborsa {amount} sull'ordine {case}",
        "rimborsa {amount}",
        "rimborsa l'ordine {case}",
    ],
    asks={"amount": "How much should be refunded?"},
)
def request_refund(order: Order, amount: Money, context: Context) -> events.RefundRequested | None:
    """Ask for a refund.

    It only raises the card, so it is low risk. Asking again replaces the amount on the card.
    """
    if obstacle := _obstacle(order, context):
        raise Refused(obstacle)
    _check_amount(order, amount, context)
    if amount == order.requested:
        return None
    order.requested = amount
    return events.RefundRequested(amount=amount)


@orders.operation(
    via="card",
    risk=Risk.EXTERNAL_REGULATED,
    confirmation=Confirmation.EXPLICIT_CLICK,
    when=lambda order: order.requested is not None,
)
def refund(order: Order, context: Context) -> tuple[events.RefundSent, Send]:
    """Send the refund to the payment provider."""
    if obstacle := _obstacle(order, context):
        raise Refused(obstacle)
    amount = order.refundable()
    order.requested, order.pending = None, amount
    order.change_balance(-amount.amount)
    payment = {"order": order.number, "amount": amount}
    return (
        events.RefundSent(amount=amount),
        Send("payments", payment, answer="refund_paid", failure="refund_failed"),
    )


@orders.operation(via="card", risk=Risk.REVERSIBLE_LOW_RISK, when=lambda order: order.requested is not None)
def decline_refund(order: Order) -> events.RefundDeclined:
    """Drop the refund request."""
    order.requested = None
    return events.RefundDeclined()


@orders.operation(via="outside", when=lambda order: order.pending is not None)
def refund_paid(order: Order, reference: str) -> events.RefundPaid:
    """Record that the provider paid the refund."""
    assert order.pending is not None
    amount, order.pending = order.pending, None
    return events.RefundPaid(amount=amount, reference=reference)


@orders.operation(via="outside", when=lambda order: order.pending is not None)
def refund_failed(order: Order, reason: str | None = None) -> events.RefundFailed:
    """Record that the refund was certainly not paid."""
    assert order.pending is not None
    amount, order.pending = order.pending, None
    order.change_balance(amount.amount)
    return events.RefundFailed(amount=amount, reason=reason)


@orders.operation(via="outside")
def refunded_elsewhere(order: Order, amount: Money, context: Context) -> events.RefundedElsewhere:
    """Record a refund that a colleague made in the back office."""
    _check_amount(order, amount, context)
    order.change_balance(-amount.amount)
    if not order.balance.amount:
        order.requested = None
    return events.RefundedElsewhere(amount=amount)


@orders.query(
    says=[
        "can order {case} be refunded",
        "is order {case} eligible",
        "is {case} eligible",
        "l'ordine {case} è rimborsabile",
    ]
)
def eligibility(order: Order, context: Context) -> str:
    """Say whether an order can be refunded."""
    return _obstacle(order, context) or context.say(
        "Up to {amount} can be refunded until {day}.", amount=order.balance, day=_last_day(order)
    )
