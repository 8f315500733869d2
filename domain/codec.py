"""The application's values to JSON and back, without loss and the same in every process."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import from_json, to_json

from turnledger.domain.errors import DefinitionError

T = TypeVar("T")


class Codec(Generic[T]):
    def __init__(self, annotation: Any) -> None:
        try:
            adapter: TypeAdapter[T] = TypeAdapter(annotation)
            schema = adapter.json_schema()
        except PydanticUserError as error:
            cause = error.message.splitlines()[0]
            raise DefinitionError(f"{annotation!r} cannot be stored as JSON: {cause}") from None
        for node in _nodes(adapter.core_schema):
            if node.get("serialization_exclude") is True:
                raise DefinitionError(f"{annotation!r} has a field with exclude=True, which would be lost")
        if any(node.get("writeOnly") is True for node in _nodes(schema)):
            raise DefinitionError(f"{annotation!r} has a secret field, which would be stored as asterisks")
        self.has_validators = any(
            str(n.get("type")).startswith("function-") for n in _nodes(adapter.core_schema)
        )
        self._has_sets = any(node.get("uniqueItems") is True for node in _nodes(schema))
        self._validator, self._serializer = adapter.validator, adapter.serializer

    def parse(self, data: bytes | str) -> T:
        value: T = self._validator.validate_json(data, by_name=True)
        return value

    def dump(self, value: T) -> bytes:
        data = self._serializer.to_json(value, by_alias=False, round_trip=True, warnings=False)
        if not self._has_sets:
            return data
        shape = self._serializer.to_python(value, by_alias=False, round_trip=True, warnings=False)
        return to_json(_sort_sets(from_json(data), shape))


def _nodes(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from _nodes(child)


def _sort_sets(data: Any, shape: Any) -> Any:
    """A set's order differs between processes, and would make equal states look changed."""
    if isinstance(shape, set | frozenset) and isinstance(data, list):
        return sorted(data, key=to_json)
    if isinstance(shape, dict) and isinstance(data, dict):
        return {key: _sort_sets(data[key], item) for key, item in zip(data, shape.values(), strict=True)}
    if isinstance(shape, list | tuple) and isinstance(data, list):
        return [_sort_sets(*pair) for pair in zip(data, shape, strict=True)]
    return data
