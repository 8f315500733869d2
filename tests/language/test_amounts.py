from decimal import Decimal

import pytest
from babel.numbers import format_currency

from turnledger.domain.values import Money
from turnledger.language.amounts import read_integer, read_money, read_number
from turnledger.language.unclear import Unclear


def unclear(read, text, **options):
    with pytest.raises(Unclear) as caught:
        read(text, **options)
    return caught.value


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        ("1.290", "it", "1290"),
        ("1.290", "en", "1.290"),
        ("1,290", "en-US", "1290"),
        ("1.290,50", None, "1290.50"),
        ("1,290.50", "it", "1290.50"),
        ("12.5", "it", "12.5"),
        ("0,125", None, "0.125"),
        ("1\u202f290,5", "fr", "1290.5"),
        ("1\u2019290.5", "de-CH", "1290.5"),
        ("1,29,000", "en-IN", "129000"),
        ("\u2212.5", None, "-0.5"),
    ],
)
def test_a_number_is_read_exactly(text, locale, expected):
    assert read_number(text, locale=locale) == Decimal(expected)


@pytest.mark.parametrize("text", ["1.290", "1,290"])
def test_a_lone_separator_before_three_digits_needs_a_locale(text):
    assert unclear(read_number, text, locale=None).candidates == (Decimal("1.29"), Decimal(1290))
    assert unclear(read_money, f"€{text}", locale=None).reason == "ambiguous"


@pytest.mark.parametrize(
    "text", ["", "-", "NaN", "inf", "1e3", "1_000", "1,2,3", "12 34", "10²", "1½", "5-6", "two 100", "9" * 40]
)
def test_what_is_not_one_plain_number_is_refused(text):
    assert unclear(read_number, text, locale="en").reason == "unreadable"
    assert unclear(read_money, text, locale="en", currency="EUR").reason == "unreadable"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Twenty-one", 21), ("ventitré", 23), ("ventotto", 28), ("una", 1), ("1,000", 1000)],
)
def test_an_integer_may_be_a_word(text, expected):
    assert read_integer(text, locale="en") == expected


@pytest.mark.parametrize("text", ["2.5", "1.000", "two hundred", "one two", "a few"])
def test_an_integer_is_never_rounded_or_read_in_part(text):
    assert unclear(read_integer, text, locale="en").reason == "unreadable"


@pytest.mark.parametrize(
    ("text", "locale", "given", "amount", "currency"),
    [
        ("€1.290,50", None, None, "1290.50", "EUR"),
        ("129 eur", None, None, "129", "EUR"),
        ("venti euro", "it", None, "20", "EUR"),
        ("20 euros", "en", "USD", "20", "EUR"),
        ("20", None, "EUR", "20", "EUR"),
        ("-$5", "en-US", None, "-5", "USD"),
        ("$.50", "en-US", None, "0.50", "USD"),
        ("$5", "en-CA", None, "5", "CAD"),
        ("$5", "en-US", "AUD", "5", "AUD"),
        ("$5 USD", None, None, "5", "USD"),
        ("US$5", None, None, "5", "USD"),
        ("5 dollars", "en-US", None, "5", "USD"),
        ("5 pounds", "en-GB", None, "5", "GBP"),
        ("£5", None, None, "5", "GBP"),
        ("5 sterline", "it", None, "5", "GBP"),
        ("5 franchi svizzeri", "it", None, "5", "CHF"),
        ("500 yen", "en", None, "500", "JPY"),
        ("KWD 1.295", "en", None, "1.295", "KWD"),
    ],
)
def test_money_is_read_with_its_currency(text, locale, given, amount, currency):
    assert read_money(text, locale=locale, currency=given) == Money(amount=amount, currency=currency)


@pytest.mark.parametrize(
    ("text", "locale", "given", "reason"),
    [
        ("$5", None, None, "ambiguous"),
        ("$5", "en", None, "ambiguous"),
        ("$5", "it-IT", "EUR", "ambiguous"),
        ("5", "en-US", None, "ambiguous"),
        ("€5 USD", "en", None, "unreadable"),
        ("5k", "en", "EUR", "unreadable"),
        ("€5 million", "en", None, "unreadable"),
        ("50p", "en-GB", None, "unreadable"),
        ("C$5", "en-US", None, "unreadable"),
        ("kr.50", "da-DK", None, "ambiguous"),
        ("50 cents", "en", "EUR", "unreadable"),
        ("-€-5", "en", None, "unreadable"),
        ("€12.505", "en", None, "nonexistent"),
        ("€12.500", "en", None, "nonexistent"),
        ("JPY 1.5", "en", None, "nonexistent"),
    ],
)
def test_unsettled_money_is_asked(text, locale, given, reason):
    assert unclear(read_money, text, locale=locale, currency=given).reason == reason


@pytest.mark.parametrize(
    ("locale", "currency"),
    [
        ("en_US", "USD"),
        ("it_IT", "EUR"),
        ("de_CH", "CHF"),
        ("sv_SE", "SEK"),
        ("pt_BR", "BRL"),
        ("en_IN", "INR"),
    ],
)
@pytest.mark.parametrize("amount", ["0.05", "1290", "-1234567.89"])
def test_money_as_a_locale_prints_it_reads_back(locale, currency, amount):
    text = format_currency(Decimal(amount), currency, locale=locale)
    assert read_money(text, locale=locale) == Money(amount=amount, currency=currency)
