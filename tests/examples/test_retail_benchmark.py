from copy import deepcopy
from decimal import Decimal

from benchmarks.retail import run_all, score
from examples.retail import app
from examples.retail.sample import new_customer, new_order

CUSTOMER = new_customer("ada").model_dump(exclude_none=True)
USER = CUSTOMER | {"name": {key: CUSTOMER[key] for key in ("first_name", "last_name")}, "orders": ["1"]}
ORDER = new_order("ada", "pending", ["21"], "card").model_dump(exclude_none=True)
DB = {"users": {"ada": USER}, "orders": {"1": ORDER}}


def task(new_item, price, refund):
    order = deepcopy(ORDER) | {"status": "pending (item modified)"}
    color = "green" if new_item == "22" else "white"
    order["items"][0] |= {"item_id": new_item, "price": Decimal(price), "options": {"color": color}}
    order["payment_history"] += [
        {"transaction_type": "refund", "amount": Decimal(refund), "payment_method_id": "card"}
    ]
    arguments = {"order_id": "1", "item_ids": ["21"], "new_item_ids": [new_item], "payment_method_id": "card"}
    writes = [{"name": "modify_pending_order_items", "arguments": arguments, "accepted": True}]
    return {"id": 0, "user_id": "ada", "writes": writes, "changed": {"users": {}, "orders": {"1": order}}}


async def test_the_benchmark_notices_one_cent_and_a_receipt_with_no_event(run_app, database_url):
    tasks = [task("22", "19.99", "4.01"), task("22", "19.99", "4.02"), task("21", "24.00", "0")]
    runs = await run_all(await run_app(app), DB, tasks)
    runs[0].receipts.append(runs[1].receipts[0])
    assert score(database_url, DB, tasks, runs) == {
        "tasks": 3,
        "matched": 1,
        "refused_by_policy": 1,
        "wrong": 1,
        "receipts_without_event": 1,
    }
