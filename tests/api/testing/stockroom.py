"""A small application that takes facts and a further case."""

from typing import Annotated

from pydantic import BaseModel

from turnledger import App, Context, Event, Facts, Further, Propose, Refused, Risk, Send, Workflow


class Basket(BaseModel):
    total: int = 0
    line: str | None = None


class Shelf(BaseModel):
    left: int


class Reserved(Event, name="reserved"):
    cost: int


class Taken(Event, name="taken"):
    count: int


baskets, shelves = Workflow("basket", Basket), Workflow("shelf", Shelf)


async def load_price(basket: Basket) -> int:
    raise AssertionError("a test hands the facts in")


@baskets.operation(risk=Risk.REVERSIBLE_LOW_RISK)
def reserve(
    basket: Basket,
    count: int,
    price: Annotated[int, Facts(load_price)],
    shelf: Annotated[Shelf, Further(shelves, lambda basket: "main")],
    context: Context,
) -> list[Reserved | Taken | Send | Propose]:
    if count > shelf.left:
        raise Refused("There are not enough left.")
    shelf.left -= count
    basket.total += count * price
    basket.line = context.new_id()
    return [
        Reserved(cost=count * price),
        Taken(count=count).on(shelf),
        Send("warehouse", {"count": count, "day": context.today}),
        Propose("reserve", {"count": 1}),
    ]


@baskets.operation()
def edit_silently(basket: Basket) -> Reserved | None:
    basket.total = 99


app = App(baskets, shelves)
