"""The shop's own lock, load and save. They run on the journal's transaction, and never commit.

Rows are updated in place. Were they deleted and inserted again, an outside UPDATE that is waiting for the
lock would find its row gone, and be lost.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import psycopg

from examples.retail.records import Customer, Order

Connection: TypeAlias = psycopg.Connection[Any]


class CustomerTables:
    # `migrate` runs this if the table is missing. It makes the orders' tables too.
    definitions: ClassVar[Mapping[str, str]] = {
        "retail.customers": Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
    }

    def lock(self, connection: Connection, account: str, id: str) -> None:
        key = (account, id)
        connection.execute("SELECT FROM retail.customers WHERE (account, id) = (%s, %s) FOR UPDATE", key)
        connection.execute(
            "SELECT FROM retail.payment_methods WHERE (account, user_id) = (%s, %s) FOR UPDATE", key
        )

    def load(self, connection: Connection, account: str, id: str) -> Customer | None:
        row = connection.execute(
            """SELECT to_jsonb(c) || jsonb_build_object('user_id', id, 'payment_methods', (
                   SELECT coalesce(
                       jsonb_object_agg(id, to_jsonb(m) || jsonb_build_object('balance', balance::text)),
                       '{}')
                   FROM retail.payment_methods m WHERE (account, user_id) = (c.account, c.id)))
               FROM retail.customers c WHERE (account, id) = (%s, %s)""",
            (account, id),
        ).fetchone()
        return Customer.model_validate(row[0]) if row else None

    def create(self, connection: Connection, account: str, id: str, customer: Customer) -> None:
        connection.execute(
            """INSERT INTO retail.customers SELECT %s, %s, first_name, last_name, email, address
               FROM json_populate_record(NULL::retail.customers, %s)""",
            (account, id, customer.model_dump_json()),
        )
        self.save(connection, account, id, customer)

    def save(self, connection: Connection, account: str, id: str, customer: Customer) -> None:
        values = {"account": account, "id": id, "state": customer.model_dump_json()}
        connection.execute(
            """UPDATE retail.customers SET (first_name, last_name, email, address) = (
                   SELECT first_name, last_name, email, address
                   FROM json_populate_record(NULL::retail.customers, %(state)s))
               WHERE (account, id) = (%(account)s, %(id)s)""",
            values,
        )
        connection.execute(
            """DELETE FROM retail.payment_methods WHERE (account, user_id) = (%(account)s, %(id)s)
               AND %(state)s::json -> 'payment_methods' -> id IS NULL""",
            values,
        )
        connection.execute(
            """INSERT INTO retail.payment_methods
               SELECT %(account)s, %(id)s, key, source, balance, brand, last_four
               FROM json_each(%(state)s::json -> 'payment_methods'),
                   json_populate_record(NULL::retail.payment_methods, value)
               ON CONFLICT (account, user_id, id) DO UPDATE SET (source, balance, brand, last_four) =
                   (excluded.source, excluded.balance, excluded.brand, excluded.last_four)""",
            values,
        )

    def owned(self, connection: Connection, account: str, owner: str) -> list[str]:
        rows = connection.execute(
            "SELECT id FROM retail.customers WHERE (account, id) = (%s, %s)", (account, owner)
        )
        return [id for (id,) in rows]

    def erase(self, connection: Connection, account: str, id: str) -> None:
        connection.execute("DELETE FROM retail.customers WHERE (account, id) = (%s, %s)", (account, id))


_ORDER_COLUMNS = """user_id, status, address, fulfillments, cancel_reason, return_items,
    return_payment_method_id, exchange_items, exchange_new_items, exchange_payment_method_id,
    exchange_price_difference"""
_ORDER_ROW = "json_populate_record(NULL::retail.orders, %(state)s)"
_OF_ORDER = "(account, order_id) = (%(account)s, %(id)s)"
_THE_ORDER = "(account, id) = (%(account)s, %(id)s)"


class OrderTables:
    def lock(self, connection: Connection, account: str, id: str) -> None:
        # The order's lock keeps new lines out, through the foreign keys. Existing lines need their own.
        key = {"account": account, "id": id}
        connection.execute(f"SELECT FROM retail.orders WHERE {_THE_ORDER} FOR UPDATE", key)
        connection.execute(f"SELECT FROM retail.order_items WHERE {_OF_ORDER} FOR UPDATE", key)
        connection.execute(f"SELECT FROM retail.payments WHERE {_OF_ORDER} FOR UPDATE", key)

    def load(self, connection: Connection, account: str, id: str) -> Order | None:
        # Money travels as text, since a JSON number would be read as a float.
        row = connection.execute(
            f"""SELECT to_jsonb(o) || jsonb_build_object(
                    'exchange_price_difference', exchange_price_difference::text,
                    'items', ARRAY(SELECT to_jsonb(i) || jsonb_build_object('price', price::text)
                                   FROM retail.order_items i WHERE {_OF_ORDER} ORDER BY line),
                    'payment_history', ARRAY(SELECT to_jsonb(p) || jsonb_build_object('amount', amount::text)
                                             FROM retail.payments p WHERE {_OF_ORDER} ORDER BY line))
                FROM retail.orders o WHERE {_THE_ORDER}""",
            {"account": account, "id": id},
        ).fetchone()
        return Order.model_validate(row[0]) if row else None

    def create(self, connection: Connection, account: str, id: str, order: Order) -> None:
        values = {"account": account, "id": id, "state": order.model_dump_json()}
        connection.execute(
            f"""INSERT INTO retail.orders (account, id, {_ORDER_COLUMNS})
                SELECT %(account)s, %(id)s, {_ORDER_COLUMNS} FROM {_ORDER_ROW}""",
            values,
        )
        self._write_lines(connection, values)

    def save(self, connection: Connection, account: str, id: str, order: Order) -> None:
        values = {"account": account, "id": id, "state": order.model_dump_json()}
        connection.execute(
            f"""UPDATE retail.orders SET ({_ORDER_COLUMNS}) = (SELECT {_ORDER_COLUMNS} FROM {_ORDER_ROW})
                WHERE {_THE_ORDER}""",
            values,
        )
        for table, lines in (("order_items", order.items), ("payments", order.payment_history)):
            connection.execute(
                f"DELETE FROM retail.{table} WHERE {_OF_ORDER} AND line NOT BETWEEN 1 AND %(lines)s",
                values | {"lines": len(lines)},
            )
        self._write_lines(connection, values)

    def owned(self, connection: Connection, account: str, owner: str) -> list[str]:
        rows = connection.execute(
            "SELECT id FROM retail.orders WHERE (account, user_id) = (%s, %s) ORDER BY id", (account, owner)
        )
        return [id for (id,) in rows]

    def erase(self, connection: Connection, account: str, id: str) -> None:
        connection.execute(f"DELETE FROM retail.orders WHERE {_THE_ORDER}", {"account": account, "id": id})

    def _write_lines(self, connection: Connection, values: dict[str, str]) -> None:
        connection.execute(
            """INSERT INTO retail.order_items
               SELECT %(account)s, %(id)s, ordinality, item_id, product_id, name, price, options
               FROM json_populate_recordset(NULL::retail.order_items, %(state)s::json -> 'items')
                   WITH ORDINALITY
               ON CONFLICT (account, order_id, line) DO UPDATE
               SET (item_id, product_id, name, price, options) =
               (excluded.item_id, excluded.product_id, excluded.name, excluded.price, excluded.options)""",
            values,
        )
        connection.execute(
            """INSERT INTO retail.payments
               SELECT %(account)s, %(id)s, ordinality, transaction_type, amount, payment_method_id
               FROM json_populate_recordset(NULL::retail.payments, %(state)s::json -> 'payment_history')
                   WITH ORDINALITY
               ON CONFLICT (account, order_id, line) DO UPDATE
               SET (transaction_type, amount, payment_method_id) =
                   (excluded.transaction_type, excluded.amount, excluded.payment_method_id)""",
            values,
        )
