"""Sends tau-bench's retail tasks through the client, Ray and PostgreSQL, as acts and clicks.

    python benchmarks/retail.py db.json.gz tasks.json.gz [--data-dir FOLDER]

Each task runs in an account of its own, so it starts from the untouched records. It has `matched` if the
shop accepted and refused the same writes as the benchmark's tools, and the tables then hold the expected
records, to the cent. Those tools accept swapping an item for itself, which the policy forbids: such a task
is `refused_by_policy` if the shop refused that write and all that did not depend on it still matches.
"""

import argparse
import asyncio
import gzip
import json
import sys
import tempfile
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from examples.retail import shop
from examples.retail.records import Variant
from examples.retail.tables import CustomerTables, OrderTables
from turnledger import Act, Client, Receipt, Settings, TurnledgerError, start
from turnledger.journal.reader import Reader
from turnledger.journal.session import Connection, connect
from turnledger.runtime import database

Json = dict[str, Any]

OPERATIONS = {
    "cancel_pending_order": "order.cancel",
    "modify_pending_order_address": "order.change_address",
    "modify_pending_order_payment": "order.change_payment",
    "modify_pending_order_items": "order.change_items",
    "return_delivered_order_items": "order.return_items",
    "exchange_delivered_order_items": "order.exchange_items",
    "modify_user_address": "customer.change_address",
}
CONCURRENT_TASKS = 64
CENT = Decimal("0.01")


class Run(NamedTuple):
    account: str
    accepted: list[bool]
    receipts: list[Receipt]


def read(path: Path) -> Any:
    """Every fraction in these files is an amount of money."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        return json.load(file, parse_float=lambda text: Decimal(text).quantize(CENT))


def catalogue_of(db: Json) -> dict[str, Variant]:
    return {
        id: Variant(product_id=product["product_id"], name=product["name"], **variant)
        for product in db["products"].values()
        for id, variant in product["variants"].items()
    }


def as_customer(id: str, user: Json) -> Json:
    methods = {
        key: {name: value for name, value in method.items() if name != "id"}
        for key, method in user["payment_methods"].items()
    }
    kept = {"email": user["email"], "address": user["address"]}
    return {"user_id": id, **user["name"], **kept, "payment_methods": methods}


def as_order(order: Json) -> Json:
    return {name: value for name, value in order.items() if name != "order_id"}


def records_of(db: Json, task: Json, changed: Json) -> dict[tuple[str, str], Json]:
    """The task's user, their orders and whatever else its writes name, with `changed` laid over them."""
    arguments = [write["arguments"] for write in task["writes"]]
    orders = {*db["users"][task["user_id"]]["orders"], *task["changed"]["orders"]}
    orders |= {a.get("order_id") for a in arguments} & db["orders"].keys()
    users = {task["user_id"], *task["changed"]["users"], *(db["orders"][id]["user_id"] for id in orders)}
    users |= {a.get("user_id") for a in arguments} & db["users"].keys()
    return {
        **{("customer", id): as_customer(id, changed["users"].get(id, db["users"][id])) for id in users},
        **{("order", id): as_order(changed["orders"].get(id, db["orders"][id])) for id in orders},
    }


def untouched(db: Json, task: Json) -> dict[tuple[str, str], Json]:
    return records_of(db, task, {"users": {}, "orders": {}})


def act_of(write: Json) -> Act:
    arguments = dict(write["arguments"])
    case = arguments.pop("order_id" if "order_id" in arguments else "user_id")
    return Act(OPERATIONS[write["name"]], case=case, arguments=arguments)


async def run_task(client: Client, account: str, db: Json, task: Json) -> Run:
    records = untouched(db, task)
    await asyncio.gather(
        *(client.create_case(*key, state, account=account) for key, state in records.items())
    )
    chat = await client.conversation(account=account, user=task["user_id"], key="task")
    run = Run(account, [], [])
    for write in task["writes"]:
        reply = await chat.send(acts=[act_of(write)])
        if reply.receipts:
            raise AssertionError(f"Task {task['id']}: {write['name']} ran without a click")
        if reply.card and reply.card.kind in ("confirm_command", "review_changes"):
            reply = await chat.click(reply.card, "confirm")
        run.accepted.append(bool(reply.receipts) or any(n.code == "no_change" for n in reply.notices))
        run.receipts.extend(reply.receipts)
    return run


def swaps_for_itself(write: Json) -> bool:
    old, new = (write["arguments"].get(name, ()) for name in ("item_ids", "new_item_ids"))
    return any(one == other for one, other in zip(old, new, strict=False))


def stored(connection: Connection, account: str, workflow: str, id: str) -> Json | None:
    state = (OrderTables() if workflow == "order" else CustomerTables()).load(connection, account, id)
    return state.model_dump(exclude_none=True) if state else None


def judge(connection: Connection, db: Json, task: Json, run: Run) -> str:
    expected = records_of(db, task, task["changed"])
    found = {key: stored(connection, run.account, *key) for key in expected}
    before, forbidden = untouched(db, task), False
    # The orders and gift cards for which the expected records rest on a forbidden write.
    diverged: set[str] = set()
    for write, accepted in zip(task["writes"], run.accepted, strict=True):
        order, method = (write["arguments"].get(name, "") for name in ("order_id", "payment_method_id"))
        if write["accepted"] and swaps_for_itself(write):
            if accepted:
                return "wrong"
            forbidden, key = True, ("order", order)
            expected[key] = undo_swap(
                write, before[key], expected[key], expected["customer", task["user_id"]]
            )
            diverged |= {order, method} if method.startswith("gift_card") else {order}
        elif accepted != write["accepted"]:
            if not diverged & {order, method}:
                return "wrong"
            # The tools' verdict on this write followed from the forbidden one, so they give no answer.
            found["order", order] = expected["order", order]
            found["customer", task["user_id"]] = expected["customer", task["user_id"]]
    if found != expected:
        return "wrong"
    return "refused_by_policy" if forbidden else "matched"


def undo_swap(write: Json, before: Json, after: Json, customer: Json) -> Json:
    """The expected order without its last write, a swap. Also gives a gift card its money back."""
    order = {name: value for name, value in after.items() if not name.startswith("exchange_")}
    if write["name"] == "modify_pending_order_items":
        *order["payment_history"], row = order["payment_history"]
        method = customer["payment_methods"][row["payment_method_id"]]
        if "balance" in method:
            method["balance"] += row["amount"] if row["transaction_type"] == "payment" else -row["amount"]
    return order | {"status": before["status"], "items": before["items"]}


def receipts_without_event(connection: Connection, run: Run) -> int:
    cases = {receipt.case for receipt in run.receipts}
    journal = {(e.id, e.name) for case in cases for e in Reader(connection).case_events(run.account, case)}
    return sum(any((id, r.event) not in journal for id in r.event_ids) for r in run.receipts)


async def run_all(client: Client, db: Json, tasks: list[Json]) -> list[Run]:
    room, name = asyncio.Semaphore(CONCURRENT_TASKS), uuid4().hex[:6]

    async def one(number: int, task: Json) -> Run:
        async with room:
            return await run_task(client, f"task-{number}-{name}", db, task)

    return await asyncio.gather(*(one(number, task) for number, task in enumerate(tasks)))


def score(url: str, db: Json, tasks: list[Json], runs: list[Run]) -> dict[str, int]:
    with connect(url) as connection:
        verdicts = [judge(connection, db, task, run) for task, run in zip(tasks, runs, strict=True)]
        unbacked = sum(receipts_without_event(connection, run) for run in runs)
    for task, run, verdict in zip(tasks, runs, verdicts, strict=True):
        if verdict == "wrong":
            print(f"Task {task['id']} is wrong: account {run.account}, accepted {run.accepted}")
    counts = Counter(verdicts)
    totals = {name: counts[name] for name in ("matched", "refused_by_policy", "wrong")}
    return {"tasks": len(tasks), **totals, "receipts_without_event": unbacked}


async def benchmark(db: Json, tasks: list[Json], data_dir: Path) -> dict[str, int]:
    async with database(Settings.given(data_dir=data_dir)) as url:
        async with start(shop(catalogue_of(db)), database_url=url) as client:
            runs = await run_all(client, db, tasks)
        return score(url, db, tasks, runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("db", type=Path, help="users, orders and products, as .json or .json.gz")
    parser.add_argument("tasks", type=Path, help="the tasks, with their writes and changed records")
    parser.add_argument("--data-dir", type=Path, help="keep the database in this folder, for an audit")
    given, started = parser.parse_args(), time.monotonic()
    try:
        db, tasks = read(given.db), read(given.tasks)
    except (OSError, ValueError, EOFError) as error:
        parser.error(f"an input cannot be read: {error}")
    if not (isinstance(db, dict) and isinstance(tasks, list)):
        parser.error("give the database first, then the list of tasks")
    if unknown := {write["name"] for task in tasks for write in task["writes"]} - OPERATIONS.keys():
        parser.error(f"the shop has no write called {min(unknown)!r}")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            result = asyncio.run(benchmark(db, tasks, given.data_dir or Path(scratch)))
        except TurnledgerError as error:
            parser.exit(2, f"{error.code}: {error}\n")
    print(f"{sum(len(task['writes']) for task in tasks)} writes in {time.monotonic() - started:.1f} s")
    print(json.dumps(result))
    return 1 if result["wrong"] or result["receipts_without_event"] else 0


if __name__ == "__main__":
    sys.exit(main())
