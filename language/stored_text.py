"""Text that is not the user's, as a model may see it: cut short, and with blanks for record ids."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from pydantic import BaseModel
from pydantic_core import from_json

from turnledger.domain.acts import Act
from turnledger.domain.blocks import Reply
from turnledger.domain.cases import search_words
from turnledger.domain.errors import Defect
from turnledger.domain.scene import Scene
from turnledger.domain.values import CaseKey
from turnledger.domain.wording import words
from turnledger.language.tasks import WrongAnswer

# So that no record and no history can spend a turn's tokens.
LABEL_CHARACTERS = 200
DETAIL_CHARACTERS = 600

ID_FIELD = re.compile(r"(?:.*_)?ids?")
_BLANK = re.compile(r"\{id\d+\}")
# Such an id may as well be a word or an amount. It counts only as in "order 7", "van id: 7" and "Rome (7)".
_PLAIN = re.compile(r"[^\W\d_]+|\d{1,4}")


def cut(text: str, limit: int = DETAIL_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"


class StoredText:
    """An id stays only if it is a name: the user `typed` it, or the application put it in its case's label.

    Any other becomes a blank such as {id1}, the same one wherever it stands.
    """

    def __init__(self, scene: Scene, typed: Iterable[str], replies: Sequence[Reply]) -> None:
        names = [words(name) for name in scene.app.workflows]
        kinds = "|".join(map(re.escape, {*names, *map(scene.say.own, names)}))
        self._places = re.compile(rf"(?i)\bids?: [^,\n]*|\b(?:{kinds}):? (?!ids?:)#?\w+(?:[.,]\d+)*|\(\w+\)")
        cards = [card.body for card in scene.cards]
        states = [from_json(one.data) for one in scene.snapshots.values() if one.data]
        found = set(_ids_in([*scene.snapshots, states, scene.memory, scene.turn.input.acts, cards, replies]))
        # A reply may name a case that has since left the view, as "order 381".
        for reply in replies:
            found.update(re.findall(rf"\b(?:{kinds}) (#?[\w-]*\d[\w-]*)", reply.as_text()))
        self._ids = found - {"", *_in_labels(scene)}
        self._typed = "|".join(map(_spaced, typed))
        self._blanks: dict[str, str] = {}

    def shown(self, text: str, limit: int = DETAIL_CHARACTERS) -> str:
        # Only the start of a long text is searched, with room for what the blanks save.
        return cut(self._hide(cut(text, 4 * limit)), limit)

    def value(self, name: str, text: str, limit: int = DETAIL_CHARACTERS) -> str:
        """The name of a field or an argument says whether its value is an id."""
        if not ID_FIELD.fullmatch(name.replace(" ", "_")):
            return self.shown(text, limit)
        parts = [self._blank(one) if self._is_hidden(one) else self.shown(one) for one in text.split("; ")]
        return cut("; ".join(parts), limit)

    def restore(self, text: str) -> str:
        """What a model wrote, with the ids back in."""
        ids = {blank: id for id, blank in self._blanks.items()}
        if unknown := sorted(set(_BLANK.findall(text)) - ids.keys()):
            raise WrongAnswer(f"{unknown[0]} is not in the input.")
        return _BLANK.sub(lambda found: ids[found[0]], text)

    def _is_hidden(self, id: str) -> bool:
        return id in self._ids and _spaced(id) not in self._typed

    def _hide(self, text: str) -> str:
        present = [id for id in self._ids if id in text and self._is_hidden(id)]
        plain = [id for id in present if _PLAIN.fullmatch(id)]
        # A blank that the text already holds gets one too, or it would be restored as an id.
        text = self._blanked(text, {*present, *_BLANK.findall(text)} - {*plain})
        return self._places.sub(lambda place: self._blanked(place[0], plain), text) if plain else text

    def _blanked(self, text: str, ids: Iterable[str]) -> str:
        # Digits beside a separator are part of an amount.
        listed = "|".join(
            rf"(?<!\d[.,]){id}(?![.,]\d)" if id.isdigit() else re.escape(id)
            for id in sorted(ids, key=len, reverse=True)
        )
        whole = rf"(?<![^\W_])(?:{listed})(?![^\W_])"
        return re.sub(whole, lambda found: self._blank(found[0]), text) if listed else text

    def _blank(self, id: str) -> str:
        return self._blanks.setdefault(id, f"{{id{len(self._blanks) + 1}}}")


def _spaced(text: str) -> str:
    return f" {' '.join(search_words(text))} "


def _in_labels(scene: Scene) -> Iterator[str]:
    for key, snapshot in scene.snapshots.items():
        with suppress(Defect):  # A label that fails shows nothing.
            workflow = scene.app.workflows.get(key.workflow)
            label = workflow and snapshot.data and workflow.own_label(snapshot.data)
            if label and _spaced(key.id) in _spaced(label):
                yield key.id


def _ids_in(value: object, name: str = "") -> Iterator[str]:
    """The ids of cases, and whatever a state, an argument or a row holds under `id` or `*_id`."""
    match value:
        case CaseKey():
            yield value.id
        case str() | int() if ID_FIELD.fullmatch(name):
            yield str(value)
        case Act():
            yield from _ids_in({"id": value.case, "arguments": value.arguments})
        case BaseModel():
            yield from _ids_in([part for _, part in value])
        case Mapping():
            for key, part in value.items():
                yield from _ids_in(part, str(key))
        case list() | tuple():
            for part in value:
                yield from _ids_in(part, name)
