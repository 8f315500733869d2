"""Checks an act's values against its operation's schema and the case's state."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from turnledger.domain.acts import Source
from turnledger.domain.application_code import call
from turnledger.domain.cases import same_words
from turnledger.domain.errors import Defect, explain
from turnledger.domain.operation import Declared

STORED, DEFAULT = Source(kind="stored"), Source(kind="default")


class InvalidArgument(Exception):
    pass


class MissingArgument(Exception):
    def __init__(self, name: str) -> None:
        self.name = name


def parse(declared: Declared, given: Mapping[str, Any]) -> BaseModel:
    """A wrong value is reported before a missing one."""
    signature = declared.signature
    if unknown := given.keys() - signature.fields.keys():
        known = ", ".join(signature.fields) or "none"
        raise InvalidArgument(f"there is no argument {min(unknown)[:60]!r} (it takes: {known})")
    try:
        return signature.codec.parse(to_json(given))
    except ValidationError as error:
        if all(fault["type"] == "missing" and len(fault["loc"]) == 1 for fault in error.errors()):
            raise MissingArgument(next(name for name in signature.required if name not in given)) from None
        wrong = [f for f in error.errors() if f["type"] != "missing" or len(f["loc"]) > 1]
        raise InvalidArgument(explain(wrong)) from None
    except Exception as error:
        raise Defect(f"A validator of {declared.key} raised {type(error).__name__}") from error


def options(declared: Declared, name: str, state: BaseModel | None) -> Mapping[Any, str]:
    """The closed set of values that an argument takes, with their labels. Empty if it is open."""
    if choice := declared.signature.choices.get(name):
        return (
            {} if state is None else call(f"A choice of {declared.key}", lambda: dict(choice.options(state)))
        )
    return declared.signature.fixed_options(name)


def complete(
    declared: Declared, given: Mapping[str, Any], state: BaseModel | None
) -> tuple[dict[str, Any], dict[str, Source]]:
    """Every argument as JSON, and the source of those that the act left unsaid."""
    signature, values, sources = declared.signature, dict(given), {}
    for name, stored in signature.stored.items():
        if name not in values and (value := getattr(state, stored.field)) is not None:
            values[name], sources[name] = value, STORED
    for name in signature.choices:
        if values.get(name) is not None:
            known, value = options(declared, name, state), values[name]
            many = isinstance(value, list | tuple)
            picked = [_pick(name, item, known) for item in (value if many else [value])]
            values[name] = picked if many else picked[0]
    arguments = from_json(signature.codec.dump(parse(declared, values)))
    codec = signature.codec
    if codec.has_validators and from_json(codec.dump(parse(declared, arguments))) != arguments:
        # A stored value is validated each time that it is read.
        raise Defect(
            f"A validator of {declared.key} changes its own result; convert in the operation instead"
        )
    return arguments, sources | {name: DEFAULT for name in arguments if name not in values}


def _pick(name: str, value: Any, known: Mapping[Any, str]) -> Any:
    if isinstance(value, str | int) and value in known:
        return value
    fits = [key for key, label in known.items() if any(same_words(str(value), str(n)) for n in (key, label))]
    if len(fits) != 1:
        raise InvalidArgument(
            f"{name} must be one of: {', '.join(map(str, known.values())) or 'nothing, for now'}"
        )
    return fits[0]
