"""The server's own sentences, in the turn's language, and values printed in its locale."""

import tomllib
from collections.abc import Mapping, Set
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from importlib.resources import files
from string import Formatter
from zoneinfo import ZoneInfo

from babel import Locale, UnknownLocaleError
from babel.dates import format_date, format_datetime, format_time
from babel.numbers import format_currency, format_decimal, get_currency_precision
from pydantic import BaseModel

from turnledger.domain.errors import DefinitionError
from turnledger.domain.values import Money

Texts = Mapping[str, str]

_PLAIN_WORDS = {"none", "phase", "yes", "no", "confirm", "decline", "approve", "submit"}


@lru_cache(maxsize=256)
def parse_locale(name: str) -> Locale:
    try:
        return Locale.parse(name.replace("-", "_"))
    except (UnknownLocaleError, ValueError, TypeError):
        raise ValueError("not a known locale; write it like en, en-GB or it-IT") from None


def words(name: str) -> str:
    return name.replace("_", " ")


def member_words(member: Enum) -> str:
    """A number, as `auto()` gives, means nothing to a person or a model."""
    return member.value if isinstance(member.value, str) else words(member.name.lower())


def shown_fields(model: BaseModel) -> dict[str, object]:
    """A field declared with `repr=False` never reaches a card, an answer or a model."""
    return {name: getattr(model, name) for name, field in type(model).model_fields.items() if field.repr}


class Say:
    """Speaks one locale."""

    def __init__(
        self, texts: Texts, locale: Locale, zone: ZoneInfo, reserved: Set[str] = frozenset()
    ) -> None:
        self._texts = texts
        self._reserved = reserved
        self.locale = locale
        self.zone = zone

    def __call__(self, text: str, /, **values: object) -> str:
        """Translates a server key or one of the application's own sentences, and fills it in."""
        template = self._texts.get(text, text)
        if not values:
            return template
        return template.format_map({name: self.value(value) for name, value in values.items()})

    def own(self, text: str) -> str:
        """Translates the application's words, so a phase named "expired" is never the server's notice."""
        return self._texts.get(f"own.{text}" if text in self._reserved else text, text)

    def value(self, value: object) -> str:
        try:
            return self._printed(value)
        except ArithmeticError:
            # Past what the locale's patterns or the time zone can hold.
            return f"{value.amount} {value.currency}" if isinstance(value, Money) else str(value)

    def _printed(self, value: object) -> str:
        match value:
            case Enum():
                return self.own(member_words(value))
            case str():
                return value
            case None:
                return self("none")
            case bool():
                return self("yes" if value else "no")
            case Money():
                whole = value.amount == round(value.amount, get_currency_precision(value.currency))
                return format_currency(
                    value.amount, value.currency, locale=self.locale, decimal_quantization=whole
                )
            case Decimal() | float():
                return format_decimal(value, locale=self.locale, decimal_quantization=False)
            case datetime():
                day = value.astimezone(self.zone) if value.tzinfo else value
                return format_datetime(day, "medium", locale=self.locale)
            case date():
                return format_date(value, "long", locale=self.locale)
            case time():
                return format_time(value, "short", locale=self.locale)
            case BaseModel():
                return self.value(shown_fields(value))
            case Mapping():
                pairs = (f"{self.own(words(str(k)))}: {self._inner(v)}" for k, v in value.items())
                return ", ".join(pairs) or self("none")
            case list() | tuple() | set() | frozenset():
                items = [self.value(item) for item in value]
                return "; ".join(items if isinstance(value, list | tuple) else sorted(items)) or self("none")
            case _:
                return str(value)

    def _inner(self, value: object) -> str:
        nested = value and isinstance(value, BaseModel | Mapping) and not isinstance(value, Money)
        return f"({self.value(value)})" if nested else self.value(value)


def _blanks(template: str) -> set[str]:
    return {name for _, name, _, _ in Formatter().parse(template) if name is not None}


class Wording:
    """The shipped languages, with the application's replacements and translations on top."""

    def __init__(self, replacements: Mapping[str, Texts]) -> None:
        folder = files(__name__)
        self._texts: dict[str, dict[str, str]] = {
            language: tomllib.loads((folder / f"{language}.toml").read_text(encoding="utf-8"))
            for language in ("en", "it")
        }
        english = dict(self._texts["en"])
        self._reserved = english.keys() - _PLAIN_WORDS
        for locale, texts in replacements.items():
            try:
                name = str(parse_locale(locale))
                for key, text in texts.items():
                    if unknown := _blanks(text) - _blanks(english.get(key, key)):
                        raise ValueError(f"{key!r} has no value for {{{unknown.pop()}}}")
            except ValueError as error:
                raise DefinitionError(f"Wording for {locale!r}: {error}.") from None
            self._texts.setdefault(name, {}).update(texts)
        self.say = lru_cache(maxsize=256)(self._say)

    def _say(self, locale: str | None = None, timezone: str | None = None) -> Say:
        parsed = parse_locale(locale or "en")
        texts = self._texts["en"] | self._texts.get(parsed.language, {}) | self._texts.get(str(parsed), {})
        return Say(texts, parsed, ZoneInfo(timezone or "UTC"), self._reserved)
