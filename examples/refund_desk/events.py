"""What can happen to an order. Each event words its own receipt."""

from turnledger import Event, Money, Say


class RefundRequested(Event, name="refund_requested"):
    amount: Money

    def receipt(self, say: Say) -> str:
        return say("A refund of {amount} is ready for you to confirm.", amount=self.amount)


class RefundDeclined(Event, name="refund_declined"):
    def receipt(self, say: Say) -> str:
        return say("The refund request is dropped.")


class RefundSent(Event, name="refund_sent"):
    amount: Money

    def receipt(self, say: Say) -> str:
        return say("A refund of {amount} was sent to the payment provider.", amount=self.amount)


class RefundPaid(Event, name="refund_paid"):
    amount: Money
    reference: str

    def receipt(self, say: Say) -> str:
        return say("The provider paid {amount} (reference {reference}).", **dict(self))


class RefundFailed(Event, name="refund_failed"):
    amount: Money
    reason: str | None

    def receipt(self, say: Say) -> str:
        return say("The refund of {amount} was not paid.", amount=self.amount)


class RefundedElsewhere(Event, name="refunded_elsewhere"):
    amount: Money

    def receipt(self, say: Say) -> str:
        return say("A colleague refunded {amount}.", amount=self.amount)
