"""The schemas of a whole turn, as they reach a provider over HTTP."""

import pytest

from tests.language.planner import ROME, planning
from tests.language.provider_server import ProviderServer, says
from tests.language.scripts import events, request
from turnledger.language.providers import ProviderModel

AT = {"words": "tomorrow at 7 pm", "date": {"offset_days": 1}, "time": {"hour": 7, "meridiem": "pm"}}


def nodes(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from nodes(inner)


@pytest.mark.parametrize("name", ["openai:gpt-test", "anthropic:claude-haiku-4-5"])
async def test_every_schema_of_a_turn_is_sent_closed(run_app, monkeypatch, name):
    talk = await planning(run_app)
    reply = await talk.say(request("Pickup tomorrow at 7 pm", "trip.set_pickup", {"at": AT}, case="Rome"))
    assert (events(reply), (await talk.state(ROME)).pickup.hour) == (["changed"], 19)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv(f"{name.partition(':')[0].upper()}_API_KEY", "sk-test-0123456789abcdef")
    with ProviderServer() as server:
        model = ProviderModel(f"{name}@{server.url}")
        for asked in talk.model.requests:
            server.steps.append(says("{}"))
            await model.answer(asked)
        await model.close()
    sent = list(nodes([received.body for received in server.received]))
    objects = [node for node in sent if node.get("type") == "object"]
    assert len(objects) > len(talk.tasks)
    assert all(node["additionalProperties"] is False for node in objects)
    if name.startswith("openai"):
        assert all(set(node["required"]) == node["properties"].keys() for node in objects)
    else:
        assert max(sum("anyOf" in node for node in nodes(one.body)) for one in server.received) <= 16
    assert not any({"oneOf", "discriminator", "default"} & node.keys() for node in sent)
