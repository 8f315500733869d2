"""Keeps a workflow's state in a table that the application already has, one column for each field."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Generic, Literal

from psycopg.sql import Identifier
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from turnledger.domain.cases import S
from turnledger.domain.codec import Codec
from turnledger.domain.errors import Defect, DefinitionError, InvalidInput, SetupError, explain
from turnledger.journal.queries import as_uuid, sql
from turnledger.journal.session import Connection

_INTEGER_BITS = {"int2": 15, "int4": 31, "int8": 63}
_KEY_TYPES = {"text", "varchar", "bpchar", "citext", "uuid", *_INTEGER_BITS}
# As JSON, a numeric would be read as a float, and a time would be in the session's zone.
_READ_AS_THEY_ARE = {"numeric", "_numeric", "timestamptz", "_timestamptz", "interval"}

Condition = tuple[str, list[str]]


class ExistingTable(Generic[S]):
    """`columns` maps each field to its column, where their names differ. Other columns are never touched.

    Give `account_column`, or the one `account` that the whole table belongs to. `owner_column` lets a user
    find rows without naming them. On erasure a row is deleted, or has the `erase` columns overwritten.
    """

    def __init__(
        self,
        state: type[S],
        table: str,
        *,
        schema: str = "public",
        key: str = "id",
        columns: Mapping[str, str] | None = None,
        account: str | None = None,
        account_column: str | None = None,
        owner_column: str | None = None,
        erase: Literal["delete"] | Mapping[str, Any] | None = None,
    ) -> None:
        self._state, self._key, self._erase = state, key, erase
        self._account, self._account_column, self._owner_column = account, account_column, owner_column
        self._name = Identifier(schema, table).as_string()
        self._table = _quoted(schema, table)
        self._columns = {field: field for field in state.model_fields} | dict(columns or {})
        self._types: dict[str, tuple[str, str]] = {}
        self._codec: Codec[S] | None = None
        if bool(account) == bool(account_column):
            raise DefinitionError(f"{self._name} needs account_column=, or the one account= that owns it.")
        if unknown := self._columns.keys() - state.model_fields.keys():
            raise DefinitionError(f"{state.__name__} has no field {min(unknown)!r} to map to a column.")
        if len(set(self._columns.values())) < len(self._columns):
            raise DefinitionError(f"Two fields of {state.__name__} are mapped to one column.")
        if not (erase in (None, "delete") or (isinstance(erase, Mapping) and erase)):
            raise DefinitionError('erase= takes "delete", or the values to overwrite columns with.')
        # An adapter says what it cannot do by not having the method.
        self.owned = self._owned if owner_column else None
        self.erase = self._erase_row if erase else None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_types": {}, "_codec": None}

    def check(self, connection: Connection) -> None:
        """Run by `migrate`, so that a wrong mapping stops the start and not a turn."""
        found = connection.execute(sql("table_columns"), {"table": self._name}).fetchall()
        if not found:
            raise SetupError(f"There is no table {self._name}.")
        types = {column: (declared, base) for column, declared, base in found}
        keys = [column for column in (self._key, self._account_column) if column]
        searched = [*keys, *([self._owner_column] if self._owner_column else [])]
        erased = self._erase if isinstance(self._erase, Mapping) else ()
        if missing := {*searched, *self._columns.values(), *erased} - types.keys():
            raise SetupError(f"The table {self._name} has no column {min(missing)!r}.")
        if odd := [column for column in searched if types[column][1] not in _KEY_TYPES]:
            raise SetupError(f"The column {odd[0]!r} of {self._name} must be text, an integer or a uuid.")
        if not connection.execute(sql("unique_within"), {"table": self._name, "columns": keys}).fetchall():
            raise SetupError(f"The table {self._name} needs a unique index on {' and '.join(keys)}.")
        self._types = types

    def lock(self, connection: Connection, account: str, case_id: str, /) -> None:
        where, values = self._where(connection, account, self._key, case_id)
        connection.execute(f"SELECT FROM {self._table} WHERE {where} FOR NO KEY UPDATE".encode(), values)

    def load(self, connection: Connection, account: str, case_id: str, /) -> S | None:
        where, values = self._where(connection, account, self._key, case_id)
        selected = ", ".join(
            _quoted(column) if self._types[column][1] in _READ_AS_THEY_ARE else f"to_json({_quoted(column)})"
            for column in self._columns.values()
        )
        row = connection.execute(
            f"SELECT {selected} FROM {self._table} WHERE {where}".encode(), values
        ).fetchone()
        if row is None:
            return None
        try:
            return self._state_codec().parse(
                to_json(dict(zip(self._columns, map(_in_utc, row), strict=True)))
            )
        except ValidationError as error:
            raise Defect(f"A row of {self._name} does not fit its model: {explain(error)}") from None

    def create(self, connection: Connection, account: str, case_id: str, state: S, /) -> None:
        if not self._where(connection, account, self._key, case_id)[1]:
            raise InvalidInput(f"The table {self._name} cannot hold a case of this account and id.")
        row = self._row(account, case_id, state) | self._address(account, case_id)
        columns = ", ".join(map(_quoted, row))
        statement = f"INSERT INTO {self._table} ({columns}) {self._select(row)}"
        connection.execute(statement.encode(), [to_json(row).decode()])

    def save(self, connection: Connection, account: str, case_id: str, state: S, /) -> None:
        """Writes only what changed, so a column that the model reads loosely keeps its exact value."""
        stored = self.load(connection, account, case_id)
        if stored is None:
            return self.create(connection, account, case_id, state)
        before, after = (self._row(account, case_id, one) for one in (stored, state))
        return self._update(connection, account, case_id, {c: v for c, v in after.items() if v != before[c]})

    def _owned(self, connection: Connection, account: str, owner: str, /) -> list[str]:
        where, values = self._where(connection, account, self._owner_column or "", owner)
        key = _quoted(self._key)
        statement = f"SELECT {key}::text FROM {self._table} WHERE {where} ORDER BY {key} DESC"
        return [case_id for (case_id,) in connection.execute(statement.encode(), values)]

    def _erase_row(self, connection: Connection, account: str, case_id: str, /) -> None:
        where, values = self._where(connection, account, self._key, case_id)
        if isinstance(self._erase, Mapping):
            self._update(connection, account, case_id, self._erase)
        else:
            connection.execute(f"DELETE FROM {self._table} WHERE {where}".encode(), values)

    def _update(self, connection: Connection, account: str, case_id: str, row: Mapping[str, Any]) -> None:
        if row:
            where, values = self._where(connection, account, self._key, case_id)
            columns = ", ".join(map(_quoted, row))
            statement = f"UPDATE {self._table} SET ({columns}) = ({self._select(row)}) WHERE {where}"
            connection.execute(statement.encode(), [to_json(row).decode(), *values])

    def _select(self, row: Mapping[str, Any]) -> str:
        columns = ", ".join(f"{_quoted(c)} {self._types[c][0].replace('%', '%%')}" for c in row)
        return f"SELECT * FROM json_to_record(%s::json) AS r ({columns})"

    def _address(self, account: str, case_id: str) -> dict[str, str]:
        return {self._key: case_id} | ({self._account_column: account} if self._account_column else {})

    def _row(self, account: str, case_id: str, state: S) -> dict[str, Any]:
        fields = from_json(self._state_codec().dump(state))
        row = {column: fields[field] for field, column in self._columns.items()}
        if any(str(row.get(c, value)) != value for c, value in self._address(account, case_id).items()):
            raise Defect(f"A state may not move its row of {self._name} to another id or account")
        return row

    def _where(self, connection: Connection, account: str, column: str, value: str) -> Condition:
        """Each row has one spelling: "007" is not row 7, or one row would be two cases."""
        if not self._types:
            self.check(connection)
        wanted = [(column, value), *([(self._account_column, account)] if self._account_column else [])]
        if self._account not in (None, account) or not all(_fits(self._types[c][1], v) for c, v in wanted):
            return "false", []
        tests = [f"{_quoted(c)} = %s AND {_quoted(c)}::text = %s" for c, _ in wanted]
        return " AND ".join(tests), [text for _, text in wanted for _ in range(2)]

    def _state_codec(self) -> Codec[S]:
        self._codec = self._codec or Codec(self._state)
        return self._codec


def _quoted(*names: str) -> str:
    """For a statement that also has placeholders."""
    return Identifier(*names).as_string().replace("%", "%%")


def _fits(kind: str, text: str) -> bool:
    if bits := _INTEGER_BITS.get(kind):
        return bool(re.fullmatch("0|-?[1-9][0-9]{0,18}", text)) and -(2**bits) <= int(text) < 2**bits
    return kind != "uuid" or as_uuid(text) is not None


def _in_utc(value: Any) -> Any:
    if isinstance(value, list):
        return [_in_utc(item) for item in value]
    return value.astimezone(UTC) if isinstance(value, datetime) else value
