from datetime import UTC, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel

from examples.retail import app as retail
from examples.retail.sample import new_customer, new_order
from examples.retail.tables import OrderTables
from turnledger import (
    Act,
    App,
    Conflict,
    DefinitionError,
    Event,
    ExistingTable,
    InvalidInput,
    NotFound,
    Risk,
    SetupError,
    Workflow,
    erase,
)
from turnledger.journal.migrate import migrate
from turnledger.testing.snapshots import check_snapshots

TABLE = '"Old ""100%"" Tickets"'
NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)


class Ticket(BaseModel):
    user: str
    title: str
    price: Decimal = Decimal("12345678901234567.10")
    due: datetime | None = None
    tags: list[str] = []


class Renamed(Event, name="renamed"):
    title: str


def rename(ticket: Ticket, title: str) -> Renamed:
    ticket.title = title
    return Renamed(title=title)


def workflow(**mapping):
    mapping = {"key": "No", "columns": {"title": "select; --"}, "owner_column": "user"} | mapping
    table = ExistingTable(Ticket, 'Old "100%" Tickets', **mapping)
    tickets = Workflow("ticket", Ticket, label=lambda t: t.title, owner=lambda t: t.user, snapshots=table)
    tickets.operation(risk=Risk.REVERSIBLE_LOW_RISK)(rename)
    tickets.operation(name="retitle")(rename)
    return tickets


def create_table(sql, key="integer", unique='"No"'):
    sql(
        f'CREATE TABLE {TABLE} ("No" {key}, "user" text, "select; --" text, price numeric(20, 2) DEFAULT 1, '
        f"due timestamptz, tags text[] DEFAULT '{{}}', tenant text, private text DEFAULT 'theirs', "
        f"UNIQUE ({unique}))"
    )


def renaming(title, case=None, **more):
    return [Act("ticket.rename", case, {"title": title}, **more)]


def codes(reply):
    return [notice.code for notice in reply.notices]


@pytest.mark.parametrize(
    ("key", "id"), [("integer", "7"), ("uuid", "089226fd-7e1e-4b09-a4d9-f2595ee4c560"), ("varchar(9)", "a'b")]
)
def test_a_mapped_table_conforms_with_each_kind_of_key(database_url, sql, key, id):
    create_table(sql, key, 'tenant, "No"')
    states = [Ticket(user="ada", title="one"), Ticket(user="bob", title="%s", due=NOON, tags=["a", "b,c"])]
    check_snapshots(
        database_url,
        workflow(account_column="tenant", erase="delete"),
        states,
        account="shop",
        case_id=id,
        outside_writes=[f"UPDATE {TABLE} SET price = 2"],
    )


async def test_a_row_that_the_runtime_never_wrote_is_adopted_and_keeps_its_other_columns(run_app, sql):
    create_table(sql)
    sql(f"INSERT INTO {TABLE} VALUES (7, 'ada', 'Printer')")
    tickets = workflow(account="shop")
    client = await run_app(App(tickets))
    found = await client.load_case(tickets, "7", account="shop")
    assert (found.revision, found.owner, found.state.price) == (0, "ada", Decimal("1.00"))

    chat = await client.conversation(account="shop", user="ada")
    assert (await chat.send(acts=renaming("Scanner"))).receipts[0].revision == 1
    assert sql(f"SELECT * FROM {TABLE}") == [(7, "ada", "Scanner", 1, None, [], None, "theirs")]
    assert b'"rebased":"adopted"' in bytes(sql("SELECT state FROM turnledger.events")[0][0])


async def test_a_table_with_no_account_column_shows_its_rows_to_one_account_under_one_id(run_app, sql):
    create_table(sql)
    sql(f"INSERT INTO {TABLE} VALUES (7, 'ada', 'Printer')")
    tickets = workflow(account="shop")
    client = await run_app(App(tickets))
    for account, id in [("other", "7"), ("shop", "007"), ("shop", "seven"), ("shop", "9" * 12)]:
        with pytest.raises(NotFound):
            await client.load_case(tickets, id, account=account)
        with pytest.raises(InvalidInput):
            await client.create_case(tickets, id, Ticket(user="eve", title="Mine"), account=account)
    with pytest.raises(Conflict):
        await client.create_case(tickets, "7", Ticket(user="eve", title="Mine"), account="shop")
    for account, user in [("other", "ada"), ("shop", "eve")]:
        chat = await client.conversation(account=account, user=user)
        for case in ("7", None):
            assert codes(await chat.send(acts=renaming("Mine", case))) == ["not_found"]
    assert sql(f'SELECT "select; --" FROM {TABLE}') == [("Printer",)]


async def test_a_row_that_only_the_application_knows_makes_a_target_ambiguous(run_app, sql):
    create_table(sql)
    tickets = workflow(account="shop")
    client = await run_app(App(tickets))
    await client.create_case(tickets, "1", Ticket(user="ada", title="Broken printer"), account="shop")
    sql(f"INSERT INTO {TABLE} VALUES (2, 'ada', 'Slow printer'), (3, 'bob', 'Slow printer')")
    for name in (None, "printer"):
        chat = await client.conversation(account="shop", user="ada")
        assert (await chat.send(acts=renaming("x", name=name))).card.kind == "select_target"

    sql(f"INSERT INTO {TABLE} SELECT n, 'ada', 'Filler' FROM generate_series(10, 40) n")
    chat = await client.conversation(account="shop", user="ada")
    assert codes(await chat.send(acts=renaming("x"))) == ["too_many_matches"]
    assert (await chat.send(acts=renaming("x", name="slow printer"))).receipts[0].case.id == "2"


async def test_a_write_to_an_unmapped_column_leaves_a_card_valid(run_app, sql):
    create_table(sql)
    sql(f"INSERT INTO {TABLE} VALUES (7, 'ada', 'Printer')")
    chat = await (await run_app(App(workflow(account="shop")))).conversation(account="shop", user="ada")
    asked = await chat.send(acts=[Act("ticket.retitle", "7", {"title": "Scanner"})])
    sql(f"UPDATE {TABLE} SET price = 5")
    fresh = await chat.click(asked.card, "confirm")
    assert codes(fresh) == ["stale"]
    sql(f"UPDATE {TABLE} SET private = 'changed'")
    assert (await chat.click(fresh.card, "confirm")).receipts
    assert sql(f'SELECT "select; --", price, private FROM {TABLE}') == [("Scanner", 5, "changed")]


async def test_erasure_can_overwrite_columns_and_keep_the_row(database_url, sql):
    create_table(sql)
    sql(f"INSERT INTO {TABLE} VALUES (7, 'ada', 'Printer'), (8, 'bob', 'Scanner')")
    app = App(workflow(account="shop", erase={"select; --": "erased", "private": None}))
    migrate(database_url, app.workflows.values())
    await erase(database_url, account="shop", authority="dpo", user="ada", app=app)
    assert sql(f'SELECT "select; --", private FROM {TABLE} ORDER BY "No"') == [
        ("erased", None),
        ("Scanner", "theirs"),
    ]


def test_a_wrong_mapping_stops_the_start(database_url, sql):
    with pytest.raises(DefinitionError, match="account_column"):
        workflow()
    with pytest.raises(DefinitionError, match="no field 'titel'"):
        workflow(account="shop", columns={"titel": "title"})
    with pytest.raises(SetupError, match="no table"):
        migrate(database_url, [workflow(account="shop")])
    create_table(sql, unique='tenant, "No"')
    for mapping, told in [
        ({}, "unique index on No"),
        ({"columns": {}}, "no column 'title'"),
        ({"key": "price"}, "must be text, an integer or a uuid"),
        ({"owner_column": None}, "must list an owner's cases"),
    ]:
        with pytest.raises((SetupError, DefinitionError), match=told):
            migrate(database_url, [workflow(account="shop", **mapping)])


ORDERS = [new_order("ada", "pending", ["11"], "card"), new_order("ada", "delivered", ["22", "21"], "gift")]
ORDER_WRITES = [
    "UPDATE retail.orders SET status = 'processed'",
    "UPDATE retail.order_items SET price = 1",
    "DELETE FROM retail.payments",
    "INSERT INTO retail.payments VALUES ('shop', '1', 9, 'refund', 1, 'card')",
]


def test_the_retail_tables_conform(database_url):
    ada = new_customer("ada")
    states = [ada, ada.model_copy(update={"email": "new@example.com"})]
    writes = ["UPDATE retail.payment_methods SET balance = 1"]
    customers, orders = retail.workflow("customer"), retail.workflow("order")
    check_snapshots(database_url, customers, states, account="shop", case_id="ada", outside_writes=writes)
    check_snapshots(database_url, orders, ORDERS, account="shop", case_id="1", outside_writes=ORDER_WRITES)


class LocksOnlyTheOrder(OrderTables):
    def lock(self, connection, account, id):
        connection.execute("SELECT FROM retail.orders FOR UPDATE")


class IgnoresTheAccount(OrderTables):
    def load(self, connection, account, id):
        return super().load(connection, "shop", id)


class LosesTheStatus(OrderTables):
    def save(self, connection, account, id, order):
        super().save(connection, account, id, order.model_copy(update={"status": "pending"}))


class Commits(OrderTables):
    def save(self, connection, account, id, order):
        super().save(connection, account, id, order)
        connection.commit()


class ReplacesTheItems(OrderTables):
    def save(self, connection, account, id, order):
        connection.execute("DELETE FROM retail.order_items WHERE order_id = %s", [id])
        super().save(connection, account, id, order)


class ListsNothing(OrderTables):
    def owned(self, connection, account, owner):
        return []


def test_the_conformance_check_names_what_an_adapter_gets_wrong(database_url):
    migrate(database_url, retail.workflows.values())
    for number, (adapter, told) in enumerate(
        [
            (LocksOnlyTheOrder, "lock must hold off: UPDATE retail.order_items"),
            (IgnoresTheAccount, "one account's case to another"),
            (LosesTheStatus, "every field"),
            (Commits, "never commit"),
            (ReplacesTheItems, "update rows in place"),
            (ListsNothing, "owned must list"),
        ]
    ):
        orders = Workflow("order", type(ORDERS[0]), owner=lambda order: order.user_id, snapshots=adapter())
        with pytest.raises(AssertionError, match=told):
            check_snapshots(
                database_url,
                orders,
                ORDERS,
                account="shop",
                case_id=str(number),
                outside_writes=ORDER_WRITES[:2],
            )
