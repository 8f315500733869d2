import re
import tomllib
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from importlib.resources import files

import pytest

from tests.domain.travel import Leg, act, app
from turnledger import DefinitionError, Money, Question


class Size(Enum):
    LARGE = "large"


def test_english_and_italian_have_the_same_keys_and_blanks():
    def blanks(language):
        texts = tomllib.loads((files("turnledger.domain.wording") / f"{language}.toml").read_text("utf-8"))
        return {key: set(re.findall(r"{(\w+)}", text)) for key, text in texts.items()}

    assert blanks("en") == blanks("it")


@pytest.mark.parametrize(
    ("value", "english", "italian"),
    [
        (date(2031, 3, 4), "March 4, 2031", "4 marzo 2031"),
        (datetime(2031, 3, 4, 23, 30, tzinfo=UTC), "Mar 5, 2031, 12:30:00 AM", "5 mar 2031, 00:30:00"),
        (Money(amount="12345.5", currency="EUR"), "€12,345.50", "12.345,50 €"),
        (Money(amount="0.125", currency="EUR"), "€0.125", "0,125 €"),
        (Money(amount="1e99", currency="EUR"), "1E+99 EUR", "1E+99 EUR"),
        (Decimal("0.12345"), "0.12345", "0,12345"),
        (True, "Yes", "Sì"),
        (Size.LARGE, "large", "large"),
        (
            {"leg": Leg(to="Rome"), "bags": {}},
            "leg: (to: Rome, nights: 1), bags: none",
            "leg: (to: Rome, nights: 1), bags: nessuno",
        ),
    ],
)
def test_values_print_in_the_turns_locale_and_zone_and_are_never_rounded(value, english, italian):
    printed = [app.say(locale, "Europe/Rome").value(value) for locale in ("en", "it-IT")]
    assert [" ".join(text.split()) for text in printed] == [english, italian]


def test_an_application_replaces_and_translates_with_english_as_the_last_resort():
    wording = {
        "en": {"not_found": "No luck."},
        "de": {"confirm": "Ja", "own.expired": "abgelaufen"},
        "de-AT": {"confirm": "Passt"},
    }
    say = app.but(wording=wording).say
    assert [say(locale)("confirm") for locale in ("de-DE", "de-AT", "fr")] == ["Ja", "Passt", "Confirm"]
    assert (say("de")("not_found"), say("it")("not_found")) == ("No luck.", "Non l'ho trovato.")
    assert say("de").own("expired") == "abgelaufen"


@pytest.mark.parametrize("wording", [{"en": {"held": "{who}"}}, {"en": {"held": "{"}}, {"elvish": {}}])
def test_wording_that_could_not_be_filled_in_is_refused_at_the_start(wording):
    with pytest.raises(DefinitionError, match="Wording"):
        app.but(wording=wording)


async def test_the_applications_and_the_users_words_are_never_taken_for_the_servers(desk):
    await desk.trip(status="expired", name="{action}")
    reply = await desk.do(act("tag", tags=["held"]), act("withdraw"), questions=[Question()], locale="it")
    assert (reply.receipts[0].text, reply.answers[0].facts["fase"]) == ("held", "expired")
    assert (reply.card.title, reply.card.options[0].label) == ("Withdraw the trip: {action}", "Conferma")
