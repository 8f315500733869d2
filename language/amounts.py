"""Reads numbers and money exactly as written, and asks where separators or symbols leave a choice."""

import re
from collections import defaultdict
from decimal import Decimal
from functools import lru_cache

from babel import Locale
from babel.core import get_global
from babel.numbers import get_currency_name, get_currency_precision, get_decimal_symbol

from turnledger.domain.values import Money
from turnledger.language.conventions import known_locale, languages
from turnledger.language.unclear import Unclear, only
from turnledger.language.value_words import CARDINALS, tidy, with_digits

# Decimal arithmetic rounds beyond 28 digits.
MAX_DIGITS = 24

# Other pounds share these, but away from home they are always written with their country.
_USUAL = {"£": "GBP", "sterlina": "GBP", "sterline": "GBP"}
_AMOUNT = r"(?P<sign>[-+]?)(?P<before>\D*?) ?(?P<number>[-+]?[.,]?\d(?:[\d.,' ]*\d)?) ?(?P<after>\D*)"


def read_number(text: str, *, locale: str | None) -> Decimal:
    return only(_readings(_in_digits(text), locale), if_none="unreadable")


def read_integer(text: str, *, locale: str | None) -> int:
    number = read_number(text, locale=locale)
    if not _fits(number, decimals=0):
        raise Unclear("unreadable")
    return int(number)


def read_money(text: str, *, locale: str | None, currency: str | None = None) -> Money:
    """`currency` stands in where the words name none, and settles a shared symbol such as "$".

    A currency that the words do name is returned even if it differs.
    """
    found = re.fullmatch(_AMOUNT, _in_digits(text))
    if not found:
        raise Unclear("unreadable")
    # The point in "kr.50" may end the abbreviation or start the decimals.
    if re.search(r"[^\W\d]\.\d", found[0]):
        raise Unclear("ambiguous")
    amounts = _readings(found["sign"] + found["number"], locale)
    labels = [label for side in ("before", "after") if (label := found[side].strip(" ."))]
    codes = _currencies(labels, locale, currency and currency.upper())
    readings = [Money(amount=amount, currency=code) for code in codes for amount in amounts]
    if amounts and not 0 < len(readings) <= 4:
        raise Unclear("ambiguous")
    money = only(readings, if_none="unreadable")
    if not _fits(money.amount, decimals=get_currency_precision(money.currency)):
        raise Unclear("nonexistent")
    return money


def _in_digits(text: str) -> str:
    text = tidy(text)
    digits = with_digits(text, CARDINALS["en"] | CARDINALS["it"])
    # Words must make up the whole number: "two 100" is not 2 100.
    if digits != text and len(re.findall(r"\d+", digits)) > 1:
        raise Unclear("unreadable")
    return digits


def _fits(number: Decimal, *, decimals: int) -> bool:
    """Spare zeros are harmless, except three of them: "1.000" may have been meant as a thousand."""
    written = len(f"{number:f}".partition(".")[2])
    return written <= decimals or (written != 3 and number.scaleb(decimals) % 1 == 0)


def _readings(text: str, locale: str | None) -> list[Decimal]:
    """The locale chooses only where both a decimal point and a decimal comma make sense."""
    if sum(map(str.isdigit, text)) > MAX_DIGITS:
        return []
    readings = {}
    for point, group in (".,", ",."):
        grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{group}' ])\d{{3}}(?:(?P=gap)\d{{3}})*"
        lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if group == "," else ""
        if re.fullmatch(rf"[-+]?(?=.*\d)(?:\d*|{grouped}{lakhs})(?:[{point}]\d+)?", text):
            readings[point] = Decimal(re.sub(rf"[{group}' ]", "", text).replace(point, "."))
    known = known_locale(locale)
    if known and (point := get_decimal_symbol(known)) in readings:
        return [readings[point]]
    return sorted(set(readings.values()))


def _currencies(labels: list[str], locale: str | None, given: str | None) -> list[str]:
    """The currencies that the labels allow. A locale narrows a symbol, but never supplies a missing one."""
    if not labels:
        return [given] if given else []
    codes = set.intersection(*(_named(label, locale) for label in labels))
    if not codes:
        raise Unclear("unreadable")
    if given in codes:
        return [given]
    known = known_locale(locale)
    usual = {_USUAL[label] for label in labels if label in _USUAL}
    return sorted(codes & _in_use(known.territory if known else None) or codes & usual or codes)


def _named(label: str, locale: str | None) -> set[str]:
    codes = {code for language in languages(locale) for code in _labels(language).get(label, ())}
    if known := known_locale(locale):
        symbols = known.currency_symbols
        codes |= {code for code in _in_use(known.territory) if tidy(symbols.get(code, code)) == label}
    return codes


def _in_use(territory: str | None) -> set[str]:
    history = get_global("territory_currencies").get(territory or "", ())
    return {code for code, _, ended, tender in history if tender and not ended}


@lru_cache(maxsize=64)
def _labels(language: str) -> dict[str, set[str]]:
    """Each code, symbol, name and unit ("dollars"), with the currencies in use that it can mean."""
    names = Locale(language)
    labels: defaultdict[str, set[str]] = defaultdict(set)
    for territory in get_global("territory_currencies"):
        home = get_global("likely_subtags").get(f"und_{territory}", "en").partition("_")[0]
        at_home = known_locale(f"{home}_{territory}") or names
        for code in _in_use(territory):
            symbols = [names.currency_symbols.get(code, code)]
            # Plain letters mean a currency only at home: elsewhere "50p" is no pula, and "C$" no córdoba.
            if not re.fullmatch(r"[A-Za-z][A-Za-z.$/]*", sign := at_home.currency_symbols.get(code, code)):
                symbols.append(sign)
            spelt = [get_currency_name(code, count, names) for count in (None, 1, 2)]
            # English ends a name with its unit, "US dollars", and Italian starts with it.
            units = [name.split()[-1 if language == "en" else 0] for name in spelt if language in CARDINALS]
            for label in (code, *symbols, *spelt, *units):
                labels[tidy(label)].add(code)
    # CLDR writes the dollar's usual sign abroad only in other languages' data.
    labels["us$"] = {"USD"}
    return dict(labels)
