"""How a model points at the user's words: by their numbers for a unit, by a quote for a value."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from turnledger.domain.acts import Source, Span
from turnledger.language.tasks import WrongAnswer

# Scripts that put no spaces between words: Thai, Lao, Burmese, Khmer, Japanese and Chinese.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=\S)[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_TWO_LETTERS = re.compile(rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f]){{2}}")
_NUMBER = re.compile(r"(?:(?<!\w)[-\u2212]?[.,]?)?\d+(?:[.,'\u2019]\d+|[ \u00a0\u202f]\d{3}(?!\d))*")
_ALIKE = ("'\u2018\u2019", '"\u201c\u201d', "-\u2010\u2011\u2013\u2014")


@dataclass(frozen=True)
class Cited:
    """A quote as the user wrote it, and where."""

    turn: str
    message: str
    span: Span

    @property
    def text(self) -> str:
        return self.message[slice(*self.span)]

    @property
    def cuts_a_number(self) -> bool:
        """As "290" does in "1,290"."""
        return any(n.start() < edge < n.end() for n in _NUMBER.finditer(self.message) for edge in self.span)


def source_of(cited: Sequence[Cited]) -> Source:
    """The stretch of one message that holds the quotes."""
    spans = [one.span for one in cited if one.turn == cited[0].turn]
    words = (min(start for start, _ in spans), max(end for _, end in spans))
    return Source(kind="words", turn=cited[0].turn, words=words)


class Message:
    """`earlier` holds the user's earlier messages by turn, newest first."""

    def __init__(self, turn: str, text: str, earlier: Sequence[tuple[str, str]] = ()) -> None:
        self.turn = turn
        self.text = text
        self.words = [word.span() for word in _WORD.finditer(text)]
        self._earlier = earlier

    def numbered(self) -> str:
        return " ".join(f"[{n}]{self.text[slice(*span)]}" for n, span in enumerate(self.words, 1))

    def span(self, first: int, last: int) -> Span:
        if not 1 <= first <= last <= len(self.words):
            raise WrongAnswer(f"Words {first} to {last} are no range within 1 to {len(self.words)}.")
        return self.words[first - 1][0], self.words[last - 1][1]

    def between(self, first: int, last: int) -> str:
        return self.text[slice(*self.span(first, last))]

    def has_letters(self, number: int) -> bool:
        return any(map(str.isalnum, self.between(number, number)))

    def quotes(self, quote: str, near: Span) -> Iterator[Cited]:
        """Every place where the user wrote these whole words, those in `near` first."""
        pattern = re.compile(r"\s+".join(map(_spellings, quote.split())) or "(?!)", re.IGNORECASE)
        places = [(self.turn, self.text, near), (self.turn, self.text, (0, len(self.text)))]
        places += [(turn, text, (0, len(text))) for turn, text in self._earlier]
        for turn, text, (start, end) in places:
            for found in pattern.finditer(text, start, end):
                if not any(edge and _TWO_LETTERS.match(text, edge - 1) for edge in found.span()):
                    yield Cited(turn, text, found.span())

    def cite(self, quote: str, near: Span) -> Cited:
        for cited in self.quotes(quote, near):
            return cited
        raise WrongAnswer(f"The user did not write {quote[:200]!r}. Copy whole words exactly as written.")


def _spellings(word: str) -> str:
    """A model copies by meaning, so it may straighten a quote mark or compose an accent."""

    def letter(c: str) -> str:
        alike = next((group for group in _ALIKE if c in group), c)
        return (
            "(?:" + "|".join(map(re.escape, dict.fromkeys([*alike, unicodedata.normalize("NFD", c)]))) + ")"
        )

    return "".join(map(letter, unicodedata.normalize("NFC", word)))
