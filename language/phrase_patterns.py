"""Cuts a message into clauses, and matches a clause against a `says` phrase."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from string import Formatter

from turnledger.domain.acts import Span

CLAUSE_CHARACTERS = 600

_INSIDE = f"{{0,{CLAUSE_CHARACTERS}}}"
# A single quote counts only at the edge of a word, since it is also the apostrophe.
_QUOTED = re.compile(
    rf'(?<!\d)["“„][^"“”]{_INSIDE}["“”]|«[^«»]{_INSIDE}»'
    rf"|(?<!\w)['\u2018](?:[^'\u2018\u2019]|(?<=\w)['\u2019](?=\w)){_INSIDE}['\u2019](?!\w)"
)
_SPACES = "".join(c for c in map(chr, range(0x3001)) if c.isspace())
_TRIM = _SPACES + "\u200b\u200e\u200f\ufeff.!?,;…"


def masked(text: str) -> str:
    """The text at the same length, with nothing inside its quotes that could pass for a phrase or a break."""
    return _QUOTED.sub(lambda found: found[0][0] + "_" * (len(found[0]) - 2) + found[0][-1], text)


def unquoted(text: str) -> str | None:
    """What is inside, if the whole text is in quotes."""
    return text[1:-1] if _QUOTED.fullmatch(text) else None


def _any_of(phrases: tuple[str, ...]) -> str:
    return "(?:" + "|".join(map(_literal, sorted(phrases, key=len, reverse=True))) + ")"


@lru_cache(maxsize=64)
def _breaks(joining: tuple[str, ...]) -> re.Pattern[str]:
    word = _any_of(joining) + r"\s"
    return re.compile(rf"(?:[;\n]|[.!?,…](?=\s)|,(?=[^\W\d]))\s*(?:{word})?|(?<=\s){word}", re.IGNORECASE)


def follows_a_word(text: str, span: Span, phrases: tuple[str, ...]) -> bool:
    return bool(re.search(rf"(?i)[\s(]{_any_of(phrases)}(?!\w)", text[slice(*span)]))


def trim(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip(_TRIM))
    return start, start + len(piece.strip(_TRIM))


def pieces(text: str, joining: Sequence[str]) -> list[Span]:
    """The stretches between sentence marks and joining words, outside quotes."""
    spans, start = [], 0
    for found in _breaks(tuple(joining)).finditer(masked(text)):
        spans.append(trim(text, start, found.start()))
        start = found.end()
    spans.append(trim(text, start, len(text)))
    return [(start, end) for start, end in spans if start < end]


@lru_cache(maxsize=64)
def _courtesy(opening: tuple[str, ...], closing: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(
        rf"(?:{_any_of(opening)}(?:\s+|$))*+(.*?)(?:(?<=\S)\s+{_any_of(closing)})?", re.IGNORECASE | re.DOTALL
    )


def without_courtesy(text: str, span: Span, opening: Sequence[str], closing: Sequence[str]) -> Span:
    found = _courtesy(tuple(opening), tuple(closing)).fullmatch(text, *span)
    return found.span(1) if found else span


class Phrase:
    """`weight` counts its own letters: of two phrases that match, the one that says more is meant."""

    def __init__(self, phrase: str) -> None:
        parsed = list(Formatter().parse(phrase.strip(_TRIM)))
        self.weight = sum(len(literal.replace(" ", "")) for literal, *_ in parsed)
        literals = [_literal(text) for text, *_ in parsed] + [""]
        shortest = longest = literals[0]
        names = [name for _, name, *_ in parsed if name]
        for number, name in enumerate(names, 1):
            # Atomic, so that a clause which does not match is not tried in every way that it could be cut.
            end = r"\Z" if number == len(names) else ""
            shortest += rf"(?>(?P<{name}>\S.*?(?<=\S)){literals[number]}{end})"
            longest += rf"(?P<{name}>\S.*(?<=\S)){literals[number]}"
        cuts = (shortest, longest) if len(names) > 1 else (shortest,)
        self._patterns = [re.compile(pattern, re.IGNORECASE | re.DOTALL) for pattern in cuts]

    def matches(self, text: str, span: Span) -> list[dict[str, Span]]:
        """The words of each blank. There are two readings if the blanks can be cut in two ways."""
        readings = []
        for pattern in self._patterns:
            found = pattern.fullmatch(text, *span)
            if found is None:
                break
            if (blanks := {name: found.span(name) for name in pattern.groupindex}) not in readings:
                readings.append(blanks)
        return readings


def _literal(text: str) -> str:
    words = re.split(r"\s+", unicodedata.normalize("NFC", text))
    return r"\s+".join("".join(map(_letter, word)) for word in words)


def _letter(letter: str) -> str:
    """People leave out apostrophes and accents, and type an accent as an apostrophe."""
    if letter in "'\u2019":
        return "['\u2019]?"
    base = unicodedata.normalize("NFD", letter)[0]
    if base != letter and base.isascii():
        return f"(?:{letter}|{re.escape(base)}[\u0300-\u036f'\u2019]?)"
    return re.escape(letter)


phrase = lru_cache(maxsize=4096)(Phrase)
