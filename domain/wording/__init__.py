"""The server's own sentences, in the turn's language, and values printed in its locale."""

import tomllib
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from importlib.resources import files
from string import Formatter
from zoneinfo import ZoneInfo

from babel import Locale, UnknownLocaleError
from babel.dates import format_date, format_datetime, format_time
from babel.numbers import format_currency, format_decimal
from pydantic import BaseModel

from turnledger.domain.errors import DefinitionError
from turnledger.domain.values import Money

Texts = Mapping[str, str]


@lru_cache(maxsize=256)
def parse_locale(name: str) -> Locale:
    try:
        return Locale.parse(name.replace("-", "_"))
    except (UnknownLocaleError, ValueError, TypeError):
        raise ValueError("not a known locale; write it like en, en-GB or it-IT") from None


def words(name: str) -> str:
    return name.replace("_", " ")


def shown_fields(model: BaseModel) -> dict[str, object]:
    """A field declared with `repr=False` never reaches a card, an answer or a model."""
    return {name: getattr(model, name) for name, field in type(model).model_fields.items() if field.repr}


class Say:
    """Speaks one locale."""

    def __init__(self, texts: Texts, locale: Locale, zone: ZoneInfo) -> None:
        self._texts = texts
        self.locale = locale
        self.zone = zone

    def __call__(self, text: str, /, **values: object) -> str:
        """Translates a server key or one of the application's own sentences, and fills it in."""
        template = self._texts.get(text, text)
        if not values:
            return template
        return template.format_map({name: self.value(value) for name, value in values.items()})

    def value(self, value: object) -> str:
        match value:
            case str():
                return value
            case None:
                return self("none")
            case bool():
                return self("yes" if value else "no")
            case Money():
                return format_currency(value.amount, value.currency, locale=self.locale)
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
                return ", ".join(f"{self(words(str(k)))}: {self.value(v)}" for k, v in value.items())
            case list() | tuple() | set() | frozenset():
                items = [self.value(item) for item in value]
                return "; ".join(items if isinstance(value, list | tuple) else sorted(items)) or self("none")
            case _:
                return str(value)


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
        return Say(texts, parsed, ZoneInfo(timezone or "UTC"))
