"""The terms by which a case is found by name, in an index that all owners share."""

from turnledger.domain.cases import search_words
from turnledger.domain.values import CaseKey, derive_id

LABEL_CHARACTERS = 300


def _tag(account: str, owner: str | None, workflow: str) -> str:
    return derive_id(account, owner, workflow)[-12:]


def _whole(text: str) -> str:
    return "=" + " ".join(search_words(text[:LABEL_CHARACTERS]))[:LABEL_CHARACTERS]


def terms_of(account: str, owner: str | None, case: CaseKey, label: str | None) -> list[str]:
    words = search_words(f"{case.workflow} {case.id} {(label or '')[:LABEL_CHARACTERS]}")
    tag = _tag(account, owner, case.workflow)
    return [
        tag + word[:LABEL_CHARACTERS] for word in dict.fromkeys([*words, *([_whole(label)] if label else [])])
    ]


def terms_for(account: str, owner: str, workflow: str, name: str, *, whole: bool) -> list[str]:
    tag = _tag(account, owner, workflow)
    words = [_whole(name)] if whole else search_words(name)
    return [tag + word[:LABEL_CHARACTERS] for word in words or ["="]]
