"""Values that JSON allows and that a parser, pickle or PostgreSQL may not, wherever a body is free."""

import pytest

from tests.api.gateway.site import SECRET, Customer
from turnledger.gateway.webhooks import SignedWebhook

VALUES = {
    "huge integer": "9" * 400,
    "endless integer": "9" * 5000,
    "overflowing float": "1e999",
    "nul": '"\\u0000"',
    "half an emoji": '{"\\ud83d": "\\ud83d"}',
    "deep": "[" * 230 + "]" * 230,
    "deeper": '{"a":' * 800 + "1" + "}" * 800,
}


@pytest.fixture(scope="module")
async def ada(client, http):
    ada = await Customer.of(client, http, "shop")
    ada.send = await ada.refund(13)
    return ada


@pytest.mark.parametrize("value", VALUES)
async def test_it_is_taken_or_refused_and_the_conversation_still_reads(http, ada, value):
    bodies = [
        ("/v1/conversations", '{"metadata": {"a": VALUE}}'),
        ("/v1/conversations", '{"key": VALUE}'),
        (ada.turns, '{"acts": [{"operation": "order.refund", "arguments": {"amount": VALUE}}]}'),
        (ada.turns, '{"click": {"card": "x", "option": "x", "revision": VALUE}}'),
        (f"/v1/sends/{ada.send}", '{"outcome": "completed", "answer": {"reference": "R", "a": VALUE}}'),
        ("/v1/webhooks/bank", f'{{"send": "{ada.send}", "arguments": {{"reference": VALUE}}}}'),
    ]
    failed = []
    for path, template in bodies:
        body = template.replace("VALUE", VALUES[value]).encode()
        headers = (ada.operator if "sends" in path else ada.headers) | {"Content-Type": "application/json"}
        signed = SignedWebhook(SECRET, account="shop").sign(value, body)
        if (await http.post(path, content=body, headers=headers | signed)).status_code not in (
            200,
            409,
            413,
            422,
        ):
            failed.append(template)
    assert failed == []
    for turn in (await ada.page())["items"][-2:]:
        assert (await http.get(f"/v1/audit/turns/{turn['turn_id']}", headers=ada.operator)).status_code == 200
