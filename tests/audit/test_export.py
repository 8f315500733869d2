import asyncio
import csv
import io
import json

import pytest
from eventsourcing.postgres import PostgresTrackingRecorder
from eventsourcing.projection import Projection, ProjectionRunner
from psycopg.conninfo import conninfo_to_dict

from tests.audit.counter import a_day, counter, customer, listed
from turnledger import Audit, InvalidInput, LimitExceeded
from turnledger.journal.projections import Journal


async def test_an_export_selects_by_account_user_case_and_time(day, audit, database_url):
    async def positions(source=audit, **selection):
        return [json.loads(line)["position"] for line in await listed(source.export(**selection))]

    await customer(day.client, "9", user="bob")
    await customer(day.client, "8", account="other")
    refund = json.loads((await listed(audit.export()))[2])
    assert (refund["event"], refund["payload"], refund["authorized_by"]) == (
        "refunded",
        {"amount": 30},
        "ada",
    )
    assert await positions(Audit(database_url, account="shop")) == [1, 2, 3, 4, 5]
    assert await positions(user="bob") == await positions(case=("order", "9")) == [5]
    times = [event.at for event in (await audit.events()).events]
    assert await positions(since=times[1], until=times[3]) == [2, 3]


async def test_a_spreadsheet_reads_every_cell_as_text(run_app, audit):
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1", "007", "1e5", "MAR1", "TRUE", "'x"]
    plain = ['a "b",\n=c', "Zoë;=1"]
    await customer(await run_app(counter()), *risky, *plain)
    data = "".join(await listed(audit.export("csv"))).encode()
    assert data.startswith(b"\xef\xbb\xbf")
    rows = csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline=""))
    assert [row["case"] for row in rows] == [f"'{text}" for text in risky] + plain


async def test_the_feed_gives_each_event_once_in_order_and_waits_at_the_end(day, database_url):
    await a_day(day.client, account="other")
    feed, cursor, seen = Audit(database_url, account="shop"), 0, []
    while (page := await feed.events(cursor, limit=3)).events:
        seen += [event.revision for event in page.events]
        cursor = page.cursor
    await day.chat.send("note more on 381")
    assert seen == [1, 2, 3, 4]
    assert [event.payload for event in (await feed.events(page.cursor)).events] == [{"text": "more"}]
    for error, wrong in ((InvalidInput, {"after": -1}), (LimitExceeded, {"limit": 10**6})):
        with pytest.raises(error):
            await feed.events(**wrong)


class Refunds(PostgresTrackingRecorder):
    def add(self, amount, tracking):
        with self.datastore.transaction(commit=True) as cursor:
            self._insert_tracking(cursor, tracking)
            cursor.execute("INSERT INTO refunds VALUES (%s)", [amount])


class RefundsProjection(Projection[Refunds]):
    name = "refunds"
    topics = ("order.refunded",)

    def process_event(self, event, tracking):
        self.view.add(event.payload["amount"], tracking)


async def test_a_stock_projection_catches_up_follows_and_resumes(day, audit, database_url, sql):
    async def refund(amount):
        await day.chat.click((await day.chat.send(f"refund {amount} of 381")).card, "confirm")

    async def caught_up(runner):
        await asyncio.to_thread(runner.view.wait, Journal.name, (await audit.events()).cursor, 60)

    def runner():
        return ProjectionRunner(
            application_class=Journal, projection_class=RefundsProjection, view_class=Refunds, env=env
        )

    server = {"port": "5432", "password": "unused"} | conninfo_to_dict(database_url)
    env = {f"REFUNDS_POSTGRES_{name.upper()}": str(value) for name, value in server.items()}
    env |= {"PERSISTENCE_MODULE": "eventsourcing.postgres", "TURNLEDGER_DATABASE_URL": database_url}
    sql("CREATE TABLE refunds (amount int)")
    with runner() as first:
        await refund(5)
        await caught_up(first)
    await refund(7)
    with runner() as second:
        await caught_up(second)
    assert sql("SELECT amount FROM refunds") == [(30,), (5,), (7,)]
