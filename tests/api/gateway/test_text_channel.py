from tests.api.gateway.site import TOKENS, bearer, blocks, problem, receipts, served
from tests.shop import app, customer
from turnledger import ReplyCodes, Risk, create_gateway


async def test_a_code_confirms_over_http_and_the_metrics_count_it(run_app):
    client = await run_app(app.but(reply_codes=ReplyCodes(ceiling=Risk.IRREVERSIBLE)), hosts=2)
    turns = f"/v1/conversations/{(await customer(client, '381')).id}/turns"
    async with served(create_gateway(client, TOKENS)) as http:

        async def by_sms(text):
            body = {"text": text, "buttons": False}
            return (await http.post(turns, json=body, headers=bearer("shop", "ada"))).json()

        [card] = blocks(await by_sms("cancel my order"), "card")
        code = card["options"][0]["code"]
        assert f"Confirm: reply {code}" in card["message"]
        assert receipts(await by_sms(code)) == ["Cancelled."]
        metrics = await http.get("/metrics", headers=bearer("any", "prometheus", "monitor"))
    assert 'turnledger_turn_completed_total{effort="medium"} 2.0' in metrics.text


async def test_a_turn_with_no_buttons_is_refused_unless_the_application_opted_in(ada):
    assert problem(await ada.post({"text": "hello", "buttons": False})) == (422, "invalid_input")
