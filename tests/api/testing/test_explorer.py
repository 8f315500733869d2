from itertools import count
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.api.testing import stockroom
from turnledger import App, Decision, Event, InvalidInput, LimitExceeded, Obligation, Option, View, Workflow
from turnledger.testing import explore


class Ticket(BaseModel):
    at: str = "new"


class Moved(Event, name="moved"):
    pass


ROADS = {"start": ("new", "open"), "finish": ("open", "done")}
DONE = View("done", "terminal", outcome="solved")


def walk(roads=ROADS, views=None, card_only=(), **options):
    """A workflow with one operation a road, and a view that a test may replace for each place."""
    tickets = Workflow("ticket", Ticket)

    def add(name, source, target):
        via = "card" if name in card_only else "user"

        @tickets.operation(name=name, via=via, when=lambda ticket: ticket.at == source)
        def move(ticket: Ticket) -> Moved:
            ticket.at = target() if callable(target) else target
            return Moved()

    for name, road in roads.items():
        add(name, *road)

    @tickets.projection
    def project(ticket):
        view = {"done": DONE, **(views or {})}.get(ticket.at, View(ticket.at))
        return view() if callable(view) else view

    return explore(App(tickets), tickets, Ticket(), **options)


def card(*options):
    return View("open", "user", card=Decision("Sure?", options))


def test_a_sound_workflow_has_no_flaws():
    found = walk(ROADS | {"haunt": ("nowhere", "new")}).check()
    assert (found.states, found.phases, found.never_ran) == (3, {"new", "open", "done"}, {"haunt"})


@pytest.mark.parametrize(
    ("view", "fault"),
    [
        (View("open", "user"), "needs a card"),
        (View("open", "terminal"), "needs an outcome"),
        (View("open", "terminal", [Obligation("x", "X?")], outcome="o"), "has no obligations"),
        (card(Option("yes", "Yes", "finish")), "must offer a decline"),
        (card(Option("no", "No", "start", declines=True)), "every option"),
        (card(Option("no", "No"), Option("yes", "Yes", "finish", {"speed": 1})), "no argument 'speed'"),
        (View("open", obligations=[Obligation("x", "X?", "vanish")]), "no operation 'vanish'"),
        (View("open", obligations=[Obligation("x", "X?", "start")]), "not on offer"),
        (lambda calls=count(): View(f"open {next(calls)}"), "differs from call to call"),  # noqa: B008
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_planted_invariant_violation_is_found_with_its_path(view, fault):
    found = walk(views={"open": view})
    [flaw] = found.flaws
    assert (flaw.kind, flaw.path, flaw.state) == ("invariant", ("start",), Ticket(at="open"))
    with pytest.raises(AssertionError, match=f"{fault}.*after start"):
        found.check()


def test_a_state_with_no_way_out_is_a_dead_end():
    [flaw] = walk(ROADS | {"park": ("open", "parked"), "wait": ("parked", "parked")}).flaws
    assert (flaw.kind, flaw.path) == ("dead_end", ("start", "park"))


def test_a_loop_that_never_reaches_an_end_is_a_dead_end_unless_nothing_ever_ends():
    loop = {"park": ("new", "a"), "there": ("a", "b"), "back": ("b", "a")}
    assert [(flaw.kind, flaw.state.at) for flaw in walk(ROADS | loop).flaws] == [
        ("dead_end", "a"),
        ("dead_end", "b"),
    ]
    assert walk(loop).flaws == []


def test_a_card_only_operation_is_a_way_out_only_if_a_card_shows_it():
    assert {flaw.state.at for flaw in walk(card_only=["finish"]).flaws} == {"open"}
    shown = card(Option("yes", "Yes", "finish"), Option("no", "No"))
    assert "done" in walk(views={"open": shown}, card_only=["finish"]).check().phases


def test_an_operation_that_raises_is_a_defect():
    [flaw] = walk(ROADS | {"crash": ("open", lambda: {}["key"])}).flaws
    assert (flaw.kind, flaw.path, "KeyError" in flaw.text) == ("defect", ("start",), True)


def test_closed_sets_are_tried_whole_with_no_samples():
    tickets = Workflow("ticket", Ticket)

    @tickets.operation()
    def send(ticket: Ticket, to: Literal["a", "b"], urgent: bool) -> Moved:
        ticket.at = f"{to} {urgent}"
        return Moved()

    assert explore(App(tickets), tickets, Ticket()).check().states == 5


def test_an_endless_workflow_needs_a_depth_and_an_open_argument_needs_samples():
    start = (stockroom.app, stockroom.baskets, stockroom.Basket())
    samples = {"reserve": [{"count": 1, "price": 5, "shelf": {"left": 1}}], "edit_silently": []}
    with pytest.raises(InvalidInput, match=r"samples=\{'reserve': \[\{'count'"):
        explore(*start)
    with pytest.raises(LimitExceeded, match="depth="):
        explore(*start, samples=samples, limit=20)
    assert explore(*start, samples=samples, depth=3).check().states == 4
