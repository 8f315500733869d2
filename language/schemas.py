"""Builds answer schemas for one turn, so that a choice outside the closed set cannot be written."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from types import NoneType
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, create_model


def record(name: str, fields: Mapping[str, Any]) -> type[BaseModel]:
    """Only a field that takes null may be left out. Aliases let a field take a name that pydantic uses."""
    aliased: dict[str, Any] = {
        f"field_{n}": (kind, Field(None if kind is None or NoneType in get_args(kind) else ..., alias=key))
        for n, (key, kind) in enumerate(fields.items())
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


def with_few_unions(schema: dict[str, Any], limit: int) -> dict[str, Any]:
    """Edits the schema so that its first nullable fields are required, and the rest are omitted for null."""
    for node in (schema, *schema.get("$defs", {}).values()):
        for name, field in node.get("properties", {}).items():
            required = node.setdefault("required", [])
            if name in required:
                continue
            field.pop("default", None)
            others = [kind for kind in field.get("anyOf", ()) if kind != {"type": "null"}]
            if limit > 0 or len(others) != 1:
                limit -= "anyOf" in field
                required.append(name)
            else:
                del field["anyOf"]
                field.update(others[0])
    return schema
