"""Finds the one case that an act or a question is about. Nothing ever breaks a tie."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from turnledger.domain.acts import Act, Question
from turnledger.domain.cases import search_words
from turnledger.domain.plan import Target
from turnledger.domain.scene import Scene
from turnledger.domain.turns import storable
from turnledger.domain.values import CaseKey
from turnledger.domain.wording import words


class Resolution(NamedTuple):
    """An ambiguous target with no candidates has too many to list."""

    target: Target
    candidates: tuple[CaseKey, ...] = ()


def names_a_case(subject: Act | Question) -> bool:
    return bool(subject.case or subject.token or subject.name)


def told_apart(keys: Sequence[CaseKey], labels: Sequence[str]) -> dict[CaseKey, str]:
    """Each case's label, with its id where another has the same."""
    return {
        key: f"{label} ({key.id})" if labels.count(label) > 1 else label
        for key, label in zip(keys, labels, strict=True)
    }


async def resolve(
    scene: Scene, workflow: str, subject: Act | Question, fits: Callable[[CaseKey], bool] = lambda key: True
) -> Resolution:
    origin = scene.turn.input.origin
    if subject.case:
        return await by_id(scene, CaseKey(workflow, subject.case))
    if subject.token:
        return await _by_token(scene, workflow, subject.token)
    if subject.name:
        return _among(await _by_name(scene, workflow, subject.name))
    if origin and origin.workflow == workflow:
        return await by_id(scene, origin)
    found = await scene.find(workflow, None)
    # If the act fits none of them, the user should hear why, so the list is kept whole.
    return _among(found and ([key for key in found if fits(key)] or found))


async def by_id(scene: Scene, key: CaseKey) -> Resolution:
    if storable(key.id) != key.id or (await scene.snapshot(key)).data is None:
        return Resolution("missing")
    if scene.turn.authority.outside or await scene.allows(key):
        return Resolution("exact", (key,))
    return Resolution("unauthorized")


def _among(found: list[CaseKey] | None) -> Resolution:
    if found is None:
        return Resolution("ambiguous")
    return Resolution("missing" if not found else "exact" if len(found) == 1 else "ambiguous", tuple(found))


async def _by_name(scene: Scene, workflow: str, name: str) -> list[CaseKey] | None:
    name = storable(name).strip()
    if not search_words(name):
        return []
    # A case with no label of its own is shown as "order 381", so it is found that way too.
    kinds = "|".join(re.escape(kind) for kind in (words(workflow), scene.say.own(words(workflow))))
    bare = re.sub(rf"(?i)^(?:{kinds})\s+", "", name)
    for case_id in dict.fromkeys((name, bare, bare.removeprefix("#"))):
        if (found := await by_id(scene, CaseKey(workflow, case_id))).candidates:
            return await _with_twins(scene, found.candidates[0], name)
    fitting = await scene.find(workflow, name)
    return fitting if fitting is not None else await _labelled(scene, workflow, name) or None


async def _labelled(scene: Scene, workflow: str, label: str) -> list[CaseKey] | None:
    """The cases with this very label. A directory may also have returned some that only resemble it."""
    found, own_label = await scene.find(workflow, label, whole=True), scene.app.workflows[workflow].own_label
    return found and [
        key
        for key in found
        if search_words(own_label(scene.snapshots[key].data or b"") or "") == search_words(label)
    ]


async def _with_twins(scene: Scene, key: CaseKey, label: str) -> list[CaseKey] | None:
    twins = await _labelled(scene, key.workflow, label)
    return None if twins is None else sorted({key, *twins})


async def _by_token(scene: Scene, workflow: str, token: str) -> Resolution:
    """A model sees only labels, so its pick between two cases of one label is a guess."""
    key = scene.tokens.get(token)
    if key is None or key.workflow != workflow:
        return Resolution("stale")
    found = await by_id(scene, key)
    asked_about = scene.memory.ask.case if scene.memory.ask else None
    on_cards = [card.body.card.case for card in scene.open_cards if card.body and card.body.blocking]
    if not found.candidates or key in (scene.turn.input.origin, asked_about, *on_cards):
        return found
    label = scene.app.workflows[workflow].own_label(scene.snapshots[key].data or b"")
    return _among(await _with_twins(scene, key, label)) if label else found
