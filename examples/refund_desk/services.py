"""A mock payment provider, which is also the sender that reaches it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from turnledger import Client, Completed, Delivery, Message, Permanent, Retryable, Sender, Unknown

PAYMENTS = "payments"


@dataclass
class Payments:
    """It pays as often as it is asked, so its `ledger` would show a refund that was sent twice.

    While "silent" it pays and gives no answer; while "down" it gets nothing.
    """

    mood: Literal["pays", "declines", "silent", "down"] = "pays"
    ledger: list[Message] = field(default_factory=list)

    async def send(self, message: Message, /) -> Completed | Permanent | Retryable | Unknown:
        if self.mood == "down":
            return Retryable("connection_refused")
        if self.mood == "declines":
            return Permanent("card_closed")
        self.ledger.append(message)
        return Unknown("timeout") if self.mood == "silent" else Completed(_answer(message))

    async def look_up(self, message: Message, /) -> Completed | Retryable | Unknown:
        if self.mood in ("silent", "down"):
            return Unknown()
        paid = any(entry.key == message.key for entry in self.ledger)
        return Completed(_answer(message)) if paid else Retryable()

    async def call_back(self, client: Client, message: Message) -> Delivery:
        """The provider's webhook, as the application would pass it on after checking its signature."""
        return await client.deliver(
            account=message.account,
            source=PAYMENTS,
            key=f"paid-{message.key}",
            send=message.key,
            arguments=_answer(message),
        )


def senders() -> dict[str, Sender]:
    return {PAYMENTS: Payments()}


def _answer(message: Message) -> dict[str, Any]:
    return {"reference": f"RF-{message.key[-8:].upper()}"}
