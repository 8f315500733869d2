"""Builds answer schemas for one turn, so that a choice outside the closed set cannot be written."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model


def record(name: str, fields: Mapping[str, Any]) -> type[BaseModel]:
    """Every field is required. Aliases let a field take any name, even one that pydantic uses."""
    aliased: dict[str, Any] = {
        f"field_{n}": (kind, Field(alias=key)) for n, (key, kind) in enumerate(fields.items())
    }
    return create_model(name, __config__=ConfigDict(extra="forbid", serialize_by_alias=True), **aliased)


def one_of(values: Iterable[str]) -> Any:
    return Literal[tuple(values)]


def one_or_none(values: Iterable[str]) -> Any:
    listed = tuple(values)
    return one_of(listed) | None if listed else None


def list_of(item: Any) -> Any:
    return list[item]


def by_kind(records: Iterable[type[BaseModel]]) -> Any:
    """A union told apart by the first field of each record."""
    return Annotated[reduce(or_, records), Field(discriminator="field_0", json_schema_extra=_as_any_of)]


def _as_any_of(schema: dict[str, Any]) -> None:
    """Providers enforce anyOf, and not all of them oneOf."""
    if "oneOf" in schema:
        schema["anyOf"] = schema.pop("oneOf")
    schema.pop("discriminator", None)
