"""The chaos run's application: tills that everyone shares. Each request has a tag, which its events keep."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel

from turnledger import App, Caller, Case, Directory, Event, Further, Risk, Send, Workflow

ACCOUNT = "chaos"
Provider = Literal["bank", "cards"]


class Till(BaseModel):
    cents: int = 0


class Movement(Event):
    """`sign` is what it does to the till."""

    sign: ClassVar[int] = 0
    tag: str
    cents: int = 0

    def receipt(self) -> str:
        return f"{self.event_name} {self.tag}"


class Credited(Movement, name="credited"):
    sign = 1


class Debited(Movement, name="debited"):
    sign = -1


class PaymentSent(Movement, name="payment_sent"):
    sign = -1


class Paid(Movement, name="paid"):
    pass


class Bounced(Movement, name="bounced"):
    sign = 1


tills = Workflow("till", Till)


@tills.operation(risk=Risk.REVERSIBLE_LOW_RISK)
def deposit(till: Till, tag: str, cents: int) -> Credited:
    """Put money in."""
    till.cents += cents
    return Credited(tag=tag, cents=cents)


@tills.operation(risk=Risk.REVERSIBLE_LOW_RISK)
def transfer(
    till: Till, tag: str, cents: int, to: str, other: Annotated[Till, Further(tills, "to")]
) -> tuple[Debited, Credited]:
    """Move money to another till."""
    till.cents -= cents
    other.cents += cents
    return Debited(tag=tag, cents=cents), Credited(tag=tag, cents=cents).on(other)


@tills.operation(risk=Risk.EXTERNAL_REGULATED)
def pay(till: Till, tag: str, cents: int, provider: Provider) -> tuple[PaymentSent, Send]:
    """Pay money out."""
    till.cents -= cents
    send = Send(provider, {"tag": tag, "cents": cents}, answer="paid", failure="bounced")
    return PaymentSent(tag=tag, cents=cents), send


@tills.operation(via="outside")
def paid(till: Till, tag: str) -> Paid:
    """Record that the provider paid."""
    return Paid(tag=tag)


@tills.operation(via="outside")
def bounced(till: Till, tag: str, cents: int) -> Bounced:
    """Take back a payment that was not made."""
    till.cents += cents
    return Bounced(tag=tag, cents=cents)


class Everyone(Directory):
    async def allows(self, caller: Caller, case: Case[Any]) -> bool:
        return True


app = App(tills, directory=Everyone())
