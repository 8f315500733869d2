"""Cuts a message into clauses, and matches a clause against a `says` phrase."""

import re
from collections.abc import Sequence
from functools import lru_cache
from string import Formatter

from turnledger.domain.acts import Span

CLAUSE_CHARACTERS = 600
QUOTED = r'"[^"]*"|“[^”]*”|«[^»]*»'

_TRIM = " \t\r\n\u00a0.!?,;"


@lru_cache(maxsize=64)
def _breaks(joining: tuple[str, ...]) -> re.Pattern[str]:
    word = "(?:" + "|".join(re.escape(word) for word in joining) + r")\s"
    return re.compile(rf"({QUOTED})|(?:[;\n]|[.!?,](?=\s))\s*(?:{word})?|(?<=\s){word}", re.IGNORECASE)


def trim(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip(_TRIM))
    return start, start + len(piece.strip(_TRIM))


def pieces(text: str, joining: Sequence[str]) -> list[Span]:
    """The stretches between sentence marks and joining words, outside quotes."""
    spans, start = [], 0
    for found in _breaks(tuple(joining)).finditer(text):
        if not found[1]:
            spans.append(trim(text, start, found.start()))
            start = found.end()
    spans.append(trim(text, start, len(text)))
    return [(start, end) for start, end in spans if start < end]


@lru_cache(maxsize=64)
def _courtesy(phrases: tuple[str, ...]) -> re.Pattern[str]:
    word = "(?:" + "|".join(map(re.escape, phrases)) + ")"
    return re.compile(rf"(?:{word}(?:\s+|$))*(.*?)(?:\s+{word})?", re.IGNORECASE | re.DOTALL)


def without_courtesy(text: str, span: Span, phrases: Sequence[str]) -> Span:
    found = _courtesy(tuple(phrases)).fullmatch(text, *span)
    return found.span(1) if found else span


class Phrase:
    """`weight` counts its own letters: of two phrases that match, the one that says more is meant."""

    def __init__(self, phrase: str) -> None:
        parsed = list(Formatter().parse(phrase.strip(_TRIM)))
        self.weight = sum(len(literal.replace(" ", "")) for literal, *_ in parsed)
        self._patterns = [
            re.compile(
                "".join(
                    _literal(text) + (f"(?P<{name}>{value})" if name else "") for text, name, *_ in parsed
                ),
                re.IGNORECASE | re.DOTALL,
            )
            for value in (r"\S.*?(?<=\S)", r"\S.*(?<=\S)")
        ]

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
    spaced = r"\s+".join(re.escape(word) for word in re.split(r"\s+", text))
    return re.sub("['\u2019]", "['\u2019]?", spaced)


phrase = lru_cache(maxsize=4096)(Phrase)
