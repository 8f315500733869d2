from examples import refund_desk, retail
from examples.retail.records import Order
from turnledger import Act, Audit, Refused


async def test_a_changed_rule_of_the_shop_is_found(run_app, database_url, monkeypatch):
    def closed(order, *_):
        raise Refused("Orders can no longer be changed.")

    client = await run_app(retail.app)
    await retail.seed(client, "shop", "ada")
    chat = await client.conversation(account="shop", user="ada")
    await chat.click((await chat.send("cancel order 1002 because it is no longer needed")).card, "confirm")
    monkeypatch.setattr(Order, "require", closed)
    report = await Audit(database_url, retail.app).rerun()
    found = {(one.part, *one.path): (one.recorded, one.rerun) for one in report.differences}
    assert found["state", "order/1002", "status"] == ("cancelled", "pending")


async def test_a_send_and_its_outcome_leave_nothing_to_find(run_app, database_url, sql):
    client = await run_app(refund_desk.app)
    await refund_desk.seed(client, "shop", "ada")
    chat = await client.conversation(account="shop", user="ada")
    asked = await chat.send(acts=[Act("order.request_refund", "381", {"amount": refund_desk.euros(30)})])
    audit = Audit(database_url, refund_desk.app)
    [send] = (await audit.explain((await chat.click(asked.card, "confirm")).turn_id)).sends
    sql("UPDATE turnledger.outbox SET status = 'outcome_unknown'")
    await client.settle_send(send.id, "completed", account="shop", operator="eve", answer={"reference": "r"})
    assert (await audit.state("order", "381")).commands[0].origin.kind == "external_callback"
    assert (await audit.verify()).findings == ()
    report = await audit.rerun()
    assert (report.differences, report.not_rerun) == ((), {}) and report.turns > 2
