"""TOML values that stand for a state or a payload, or for a part of one. TOML has no null, so `{}` is."""

import unicodedata
from datetime import date, time
from decimal import Decimal, InvalidOperation
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, to_json

from turnledger.domain.errors import InvalidInput, explain


def check_pattern(model: type[BaseModel], pattern: dict[str, Any], *, whole: bool) -> bytes:
    """Returns it as JSON. An unknown key is a mistake even where the model would ignore it."""
    data = to_json(pattern if whole else _with_nulls(pattern))
    extra: Any = None if model.model_config.get("extra") == "allow" else "forbid"
    try:
        model.model_validate_json(data, extra=extra, by_name=True)
    except ValidationError as error:
        if faults := [fault for fault in error.errors() if whole or not _left_out(fault)]:
            raise InvalidInput(f"{explain(faults)}.") from None
    except Exception as error:
        # The application's validators may rely on a field that a part leaves out.
        if whole:
            raise InvalidInput(f"a validator raised {type(error).__name__}.") from None
    return data


def _left_out(fault: ErrorDetails) -> bool:
    if fault["type"] == "extra_forbidden":
        return False
    # A rule over several fields cannot be judged on some of them.
    across = fault["type"] in ("value_error", "assertion_error") and isinstance(fault["input"], dict)
    return fault["type"] == "missing" or fault["input"] is None or across


def _with_nulls(pattern: dict[str, Any]) -> dict[str, Any]:
    return {
        key: (_with_nulls(value) or None) if isinstance(value, dict) else value
        for key, value in pattern.items()
    }


def fits(pattern: Any, value: Any) -> bool:
    """Whether a JSON value has all that the pattern names. 30 fits "30.00", and a moment fits in any zone."""
    match pattern:
        case dict() if not pattern:
            return value is None or value == {}
        case dict():
            return isinstance(value, dict) and all(fits(part, value.get(k)) for k, part in pattern.items())
        case list():
            return isinstance(value, list) and len(value) == len(pattern) and all(map(fits, pattern, value))
        case bool():
            return value is pattern
        case str():
            return isinstance(value, str) and unicodedata.normalize("NFC", value) == pattern
    try:
        if isinstance(pattern, date | time):
            return bool(TypeAdapter(type(pattern)).validate_python(value) == pattern)
        return Decimal(str(value)) == Decimal(str(pattern))
    except (ValidationError, InvalidOperation):
        return False


def holds(text: str, phrase: str) -> bool:
    """Whole words, whatever their case, spacing or kind of apostrophe."""
    return f" {_words(phrase)} " in f" {_words(text)} "


def _words(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    # Scripts that are written without spaces count each character as a word.
    spaced = (c if c.isalnum() and unicodedata.east_asian_width(c) != "W" else f" {c} " for c in folded)
    return " ".join("".join(spaced).split())
