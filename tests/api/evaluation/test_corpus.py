import re
import unicodedata

import pytest

from examples.travel_desk import app
from turnledger import InvalidInput
from turnledger.evaluation.corpus import read_corpus

CORPUS = """\
locale = "it-IT"
forbidden = ["trip.withdraw"]
[state.trip.T1]
name = "Forlì"
offer = { leg = "outbound", flight = "TP 833", price = { amount = 84, currency = "EUR" } }
[[case]]
name = "già fatto"
forbidden = ["trip.rebook"]
state.trip.T1.offer.flight = "TP 1"
final.trip.T1.travel_date = 2027-06-09
[[case.turn]]
say = "sposta Forlì al 9 giugno"
events = [{ event = "travel_date_set", on = "trip/T1", with.travel_date = 2027-06-09 }]
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "trips.toml").write_bytes(text.encode())
        return read_corpus(app, tmp_path)

    return read


def test_a_case_adds_to_what_its_file_gives(read):
    [case] = read(CORPUS)
    assert case.forbidden == ("trip.withdraw", "trip.rebook")
    offer = case.state["trip"]["T1"]["offer"]
    assert (case.locale, offer["flight"], offer["leg"]) == ("it-IT", "TP 1", "outbound")


def test_how_a_file_was_saved_changes_nothing(read):
    first, second, rest = CORPUS.split("\n", 2)
    saved = "\ufeff" + unicodedata.normalize("NFD", f"{second}\n{first}\n{rest}").replace("\n", "\r\n\r\n")
    assert read(saved) == read(CORPUS)


@pytest.mark.parametrize(
    ("right", "wrong", "told"),
    [
        ('say = "', "say = ", "line 12"),
        ("locale", "local", "local: Extra inputs"),
        ("it-IT", "xx-YY", "'già fatto': .*locale"),
        ("events =", "event =", "'già fatto': turn 1: event: Extra inputs"),
        ("trip.rebook", "trip.rebok", "'già fatto': there is no operation 'trip.rebok'"),
        ("travel_date_set", "date_set", "turn 1: there is no event 'date_set'"),
        ("trip/T1", "trip/T9", "turn 1: 'trip/T9' has no seeded state"),
        ("with.travel_date", "with.date", "event travel_date_set: date: Extra inputs"),
        ("2027-06-09 }", '"soon" }', "event travel_date_set: travel_date"),
        ("[state.trip.", "[state.trips.", "no workflow 'trips'"),
        ('name = "Forlì"', 'nome = "Forlì"', "state of trip/T1: nome: Extra inputs"),
        ("offer.flight", "offer.fligt", "state of trip/T1: offer.fligt: Extra inputs"),
        ('"outbound"', '"out"', "state of trip/T1: offer.leg"),
        ("T1.travel_date", "T1.date", "final state of trip/T1: date: Extra inputs"),
        ("say =", "click =", "turn 1: there is no card"),
        ("[[case]]", "[case]", r"Start each with \[\[case\]\]"),
    ],
)
def test_a_mistake_names_its_file_and_its_line_or_case(read, right, wrong, told):
    with pytest.raises(InvalidInput, match=f"{re.escape('trips.toml')}.*{told}"):
        read(CORPUS.replace(right, wrong))
