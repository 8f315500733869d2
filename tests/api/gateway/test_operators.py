from tests.api.gateway import desk
from tests.api.gateway.site import bearer, blocks, problem, receipts


async def test_an_operator_reads_a_conversation_but_never_speaks_in_it(http, ada):
    card = blocks(await ada.say("refund 30"), "card")[0]["id"]
    assert (await http.get(ada.turns, headers=ada.operator)).json() == await ada.page()
    for turn in ({"text": "note x"}, {"click": {"card": card, "option": "confirm"}}):
        assert problem(await http.post(ada.turns, json=turn, headers=ada.operator)) == (404, "not_found")
    as_review = await http.post(f"/v1/reviews/{card}", json={"approve": True}, headers=ada.operator)
    assert problem(as_review) == (404, "not_found")
    assert (await ada.order()).balance == 100


async def test_a_review_is_answered_by_another_user_who_is_an_operator(http, ada):
    await ada.say("double it")
    [review] = (await http.get("/v1/reviews", headers=ada.operator)).json()["items"]
    assert (review["user"], review["conversation"]) == ("ada", ada.id)

    def answer(headers, approve=True):
        return http.post(f"/v1/reviews/{review['card']['id']}", json={"approve": approve}, headers=headers)

    assert problem(await answer(bearer(ada.account, "ada", "operator"))) == (403, "self_review")
    assert problem(await answer(ada.operator, "no")) == (422, "invalid_input")
    assert receipts((await answer(ada.operator)).json()) == ["Doubled"]
    assert receipts((await ada.page())["items"][-1]["reply"]) == ["Doubled"]
    assert (await http.get("/v1/reviews", headers=ada.operator)).json() == {"items": []}


async def test_a_withdrawn_card_runs_nothing(http, ada):
    asked = await ada.say("refund 30")
    card = blocks(asked, "card")[0]["id"]
    assert (await http.delete(f"/v1/cards/{card}", headers=ada.operator)).status_code == 204
    assert (await ada.page())["items"][0]["cards"] == {card: "invalidated"}
    assert receipts(await ada.confirm(asked)) == []


async def test_an_unknown_outcome_is_listed_and_settled_in_the_operators_name(http, ada):
    send = await ada.refund(13)
    unknown = (await http.get("/v1/sends?status=outcome_unknown", headers=ada.operator)).json()["items"]
    assert [item["id"] for item in unknown] == [send]
    finding = {"outcome": "completed", "answer": {"reference": "R-7"}}
    settled = (await http.post(f"/v1/sends/{send}", json=finding, headers=ada.operator)).json()
    assert (settled["status"], settled["settled_by"], (await ada.order()).note) == (
        "completed",
        "olga",
        "R-7",
    )
    again = await http.post(f"/v1/sends/{send}", json={"outcome": "resend"}, headers=ada.operator)
    assert problem(again) == (409, "conflict")


async def test_a_refused_delivery_can_be_discarded(client, http, ada):
    send = await ada.refund(30)
    await client.deliver(
        account=ada.account, source="bank", key="k", send=send, arguments={"reference": "R-2"}
    )
    [refused] = (await http.get("/v1/deliveries?status=refused", headers=ada.operator)).json()["items"]
    done = await http.post(
        f"/v1/deliveries/{refused['id']}", json={"action": "discard"}, headers=ada.operator
    )
    assert (done.json()["status"], (await ada.order()).note) == ("discarded", "R-1")


async def test_a_receipt_leads_to_its_event_command_and_click(http, ada):
    [receipt] = blocks(await ada.confirm(await ada.say("refund 30")), "receipt")
    turn = (await http.get(f"/v1/audit/turns/{receipt['id']}", headers=ada.operator)).json()
    assert [event["id"] for event in turn["commits"][0]["events"]] == receipt["event_ids"]
    assert turn["commands"][0]["operation"] == "order.refund"
    assert (turn["click"]["by"], turn["click"]["asked_in"]["input"]["text"]) == ("ada", "refund 30")


async def test_a_timeline_is_paged_by_revision_whatever_the_cases_id(client, http, ada):
    await client.create_case(desk.orders, "2027/7", desk.Order(), account=ada.account, owner="ada")
    for text in "ab":
        await ada.post({"acts": [{"operation": "order.note", "case": "2027/7", "arguments": {"text": text}}]})

    async def page(after):
        return (
            await http.get(f"/v1/audit/cases/order/2027%2F7?limit=2&after={after}", headers=ada.operator)
        ).json()

    first = await page(0)
    last = await page(first["later"])
    assert ([commit["revision"] for commit in first["items"] + last["items"]], last["later"]) == (
        [1, 2, 3],
        None,
    )
    assert last["items"][0]["changes"] == [{"path": ["note"], "kind": "changed", "before": "a", "after": "b"}]
