"""A mock airline and a mock mail service, each also the sender that reaches it."""

from dataclasses import dataclass, field
from typing import Any

from examples.travel_desk.trip import Quote
from turnledger import Client, Completed, Delivery, Message, Permanent, Sender, Unknown

AIRLINE = "airline"
MAIL = "mail"


@dataclass
class Airline:
    """It tickets any flight that is not `sold_out`, and may offer another for one that is.

    While `silent` it takes orders and gives no answer.
    """

    sold_out: dict[str, Quote | None] = field(default_factory=dict)
    silent: bool = False
    orders: list[Message] = field(default_factory=list)

    async def send(self, message: Message, /) -> Completed | Unknown:
        self.orders.append(message)
        return Unknown("timeout") if self.silent else Completed(self._answer(message))

    async def call_back(self, client: Client, message: Message) -> Delivery:
        """The airline's webhook, as the application would pass it on after checking its signature."""
        return await client.deliver(
            account=message.account,
            source=AIRLINE,
            key=f"answer-{message.key}",
            send=message.key,
            arguments=self._answer(message),
        )

    def _answer(self, message: Message) -> dict[str, Any]:
        flight = message.payload["flight"]
        if flight in self.sold_out:
            return {"reason": "sold out", "counter_offer": self.sold_out[flight]}
        return {"ticket": f"TK-{message.key[-8:].upper()}"}


@dataclass
class Mail:
    """It delivers once for each key, so a message whose sender crashed can safely go again."""

    unreachable: set[str] = field(default_factory=set)
    delivered: dict[str, Message] = field(default_factory=dict)
    deduplicates = True

    async def send(self, message: Message, /) -> Completed | Permanent:
        if message.payload["traveler"] in self.unreachable:
            return Permanent("mailbox_unknown")
        self.delivered.setdefault(message.key, message)
        return Completed({})


def senders() -> dict[str, Sender]:
    return {AIRLINE: Airline(), MAIL: Mail()}
