"""What a locale says about written dates and times, from the Unicode CLDR data in Babel."""

import re
from functools import lru_cache

from babel import Locale, UnknownLocaleError, localedata

_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?(?:[-_.@].*)?")


@lru_cache(maxsize=256)
def known_locale(locale: str | None) -> Locale | None:
    """An unknown region leaves only its language, and an unknown language settles nothing."""
    tag = _TAG.fullmatch((locale or "").strip().lower())
    if not tag or not localedata.exists(tag[1]):
        return None
    try:
        return Locale.parse("_".join(filter(None, tag.groups())))
    except UnknownLocaleError:
        return Locale(tag[1])


def languages(locale: str | None) -> tuple[str, ...]:
    """The languages in which to try a value's words, in order."""
    known = known_locale(locale)
    return tuple(dict.fromkeys((known.language, "en"))) if known else ("en", "it")


@lru_cache(maxsize=256)
def date_orders(locale: str | None) -> tuple[str, ...]:
    """Orders such as "dmy" that are in use in the locale."""
    patterns = (region.date_formats["short"].pattern.lower() for region in _regions(locale))
    return tuple(sorted({"".join(sorted("dmy", key=pattern.find)) for pattern in patterns}))


@lru_cache(maxsize=256)
def writes_24_hours(locale: str | None) -> bool:
    regions = _regions(locale)
    return bool(regions) and all("H" in region.time_formats["short"].pattern for region in regions)


def _regions(locale: str | None) -> list[Locale]:
    known = known_locale(locale)
    if known is None:
        return []
    if known.territory:
        return [known]
    names = localedata.locale_identifiers()
    return [known, *(Locale.parse(name) for name in names if name.startswith(f"{known}_"))]
