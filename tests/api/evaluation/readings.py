"""A correct reading of each message in the examples' corpora, to count the calls that a good model needs."""

from importlib import import_module
from pathlib import Path

from tests.language.scripts import Script, request, unit
from turnledger.evaluation.corpus import read_corpus
from turnledger.language.assistant import with_model
from turnledger.testing import ScriptedModel

EXAMPLES = ("travel_desk", "refund_desk", "retail")


def move(case, words, start="", links=None, **parts):
    values = {"travel_date": {"words": words, "date": DATE | parts}}
    return request(start, "trip.set_travel_date", values, case=case, **links or {})


def refund(case, amount, start="", **links):
    return request(start, "order.request_refund", {"amount": amount}, case=case, **links)


def cancel(case, words=None, reason=None, **links):
    return request("", "order.cancel", {"reason": words and choice(words, reason)}, case=case, **links)


def choice(words, value):
    return {"words": words, "choice": value}


def field(case, subject, start=""):
    return unit("question", start, case=case, subject=subject)


def query(case, name):
    return unit("question", "", topic="query", query=name, case=case)


def keep(start):
    return unit("constraint", start, constraint="keep_unchanged")


DATE = dict.fromkeys(["numeric", "day", "month", "year", "weekday", "which", "period"]) | {
    f"offset_{span}": None for span in ("days", "weeks", "months", "years")
}
WAITING = {"continues": "w1"}
BAG = {"description": "checked bag", "price": "€35"}
ELM_STREET = {"address1": "8 Elm Street", "city": "Austin", "state": "TX", "zip": "73301"}
BACKPACK = {"item_ids": [choice("backpack", "v1")], "payment_method_id": "gift card"}

# By the start of the message. A unit's text is only the words that it starts with.
READINGS = {
    "move Oslo": [move("Oslo", "9 June 2027", day=9, month=6, year=2027)],
    "hey, the oslo": [move("Oslo", "the day after tomorrow", offset_days=2)],
    "I need to fly": [move("Lisbon", "tomorrow", offset_days=1)],
    "put lisbon": [
        move("Lisbon", "20 May", day=20, month=5),
        move("Lisbon", "21 May", "no wait", {"corrects": 1}, day=21, month=5),
    ],
    "rename the Oslo": [
        request("", "trip.set_name", {"name": "Nordic summit"}, case="Oslo"),
        unit("cancel", "actually", request=1),
    ],
    "Call the Oslo": [
        request("", "trip.set_name", {"name": "Nordic summit"}, case="Oslo"),
        move("Lisbon", "18 May", "and push", day=18, month=5),
    ],
    "can you move my": [move(None, "3 July", day=3, month=7)],
    "I've got to change": [request("", "trip.set_travel_date", case="Oslo")],
    "16 June": [move("Oslo", "16 June", "", WAITING, day=16, month=6)],
    "before I think": [field("Lisbon", "travel_date")],
    "ok let's take": [request("", "trip.request_rebooking", case="Lisbon")],
    "add a checked": [
        request("", "trip.add_extra", BAG, case="Lisbon"),
        unit("constraint", "but show", constraint="ask_before_applying"),
    ],
    "shift Oslo": [move("Oslo", "4 June", day=4, month=6), keep("and don't")],
    "the workshop's off": [request("", "trip.withdraw", case="Oslo")],
    "hang on": [unit("cancel", "", waiting="w1")],
    "what day do I": [field("Oslo", "travel_date")],
    "thanks, you've": [unit("chitchat", "")],
    "senti, Oslo": [move("Oslo", "dopodomani", offset_days=2)],
    "sposta Lisbon": [move("Lisbon", "03/04/2027", numeric="03/04/2027")],
    "per Oslo": [move("Oslo", "10 giugno", day=10, month=6)],
    "ah no scusa": [move("Oslo", "11 giugno", day=11, month=6)],
    "ho cambiato mail": [request("", "traveler.change_email", {"email": "ada.l@example.org"}, case="Ada")],
    "blocca l'andata": [
        request("", "trip.protect_leg", {"leg": choice("l'andata", "outbound")}, case="Lisbon"),
        field("Oslo", "travel_date", "e a Oslo"),
    ],
    "mi raccomando": [unit("constraint", "", constraint="do_not_delete")],
    "refund €30": [refund("381", "€30")],
    "the keyboard": [refund("318", "25 euros")],
    "40 euros": [refund("318", "40 euros"), refund("381", None, "sorry", corrects=1)],
    "can we do": [refund("381", "€50")],
    "hmm make": [refund("381", "45")],
    "refund €60": [refund("381", "€60"), unit("chitchat", "my manager")],
    "just send her": [refund("381", "€500")],
    "I know it's late": [refund("381", "€20")],
    "refund €100": [refund(None, "€100", name="402")],
    "is 318": [query("318", "order.eligibility")],
    "who bought": [field("381", "customer")],
    "ridalle": [refund("381", "12,50 €")],
    "bisogna": [refund("318", None)],
    "facciamo": [refund("318", "20 euro", **WAITING)],
    "rimborsa 15": [refund(None, "15 euro")],
    "fai un rimborso": [refund("381", "30 euro"), unit("cancel", "anzi", request=1)],
    "mi fai 10": [refund("381", "10 euro")],
    "ugh I ordered": [cancel("order 1002", "by accident", "ordered by mistake")],
    "cancel order 1001": [cancel("order 1001")],
    "my sister": [cancel("order 1001", "don't need it anymore", "no longer needed", **WAITING)],
    "cancel 1003": [cancel("order 1003", "don't need it", "no longer needed")],
    "I'm at my mom's": [request("", "order.change_address", ELM_STREET, case="order 1001")],
    "the backpack": [request("", "order.return_items", BACKPACK, case="order 1003"), keep("keeping")],
    "how much have": [query("Sample", "customer.payment_methods")],
    "what's going on": [query("order 1001", "order.show")],
    "l'ordine 1001": [
        request("", "order.change_payment", {"payment_method_id": "paypal"}, case="order 1001")
    ],
    "annulla il": [cancel("order 1002", "non mi serve più", "no longer needed")],
    "aspetta": [unit("cancel", "", waiting="w1")],
    "ho sbagliato": [cancel(None, "ho sbagliato a ordinare", "ordered by mistake")],
}


def units_of(message):
    [units] = [units for start, units in READINGS.items() if message.startswith(start)]
    starts = [message.index(one["text"]) for one in units]
    ends = [*starts[1:], None]
    return [one | {"text": message[a:b].strip()} for one, a, b in zip(units, starts, ends, strict=True)]


class Prompter:
    """Hands the script each message's reading before the assistant asks for it. One turn at a time."""

    def __init__(self, assistant, script):
        self.assistant, self.script = assistant, script

    async def understand(self, scene):
        self.script.units = units_of(scene.turn.input.text)
        return await self.assistant.understand(scene)


def read_correctly(example, tasks=None, **options):
    """The example under a model that reads well, and its corpus. `tasks` answer in that model's place."""
    module = import_module(f"examples.{example}")
    script = Script(respects=lambda asked: dict.fromkeys(asked.input["acts"], "leaves"), **tasks or {})
    app = with_model(module.app, ScriptedModel(script), **options)
    cases = read_corpus(app, Path(module.__file__).with_name("corpus.toml"))
    return app.but(interpreter=Prompter(app.options.interpreter, script)), cases
