import pytest

from tests.recovery.parcels import Parcel, Remote, app, parcels
from tests.shop import codes
from turnledger import Act, DefinitionError, Directory


@pytest.mark.parametrize(
    "options",
    [
        {"limits": {"card_seconds": 600}},
        {"senders": {"post": Remote}},
        {"senders": {"post": print}},
        {"reply_codes": True},
        {"tracing": True},
        {"senders": [Remote()]},
        {"directory": Directory},
        {"knowledge": ["a passage"]},
        {"wording": "it"},
        {"clock": "noon"},
        {"model": "openai:gpt-5"},
    ],
)
def test_an_option_of_the_wrong_kind_is_refused_by_name(options):
    with pytest.raises(DefinitionError, match=next(iter(options))[:6]):
        app.but(**options)


async def test_a_send_that_none_of_the_senders_could_carry_is_not_committed(run_app, sql, caplog):
    hosted = app.but()
    hosted.__setstate__(app.but(senders={"post": Remote()}).__getstate__())
    assert not hosted.options.senders
    client = await run_app(hosted)
    await client.create_case(parcels, "1", Parcel(), account="shop", owner="ada")
    chat = await client.conversation(account="shop", user="ada")
    assert codes(await chat.send(acts=[Act("parcel.ship", "1", {"to": "psot"})])) == ["command_failed"]
    assert "senders are: post" in caplog.text
    assert (await chat.send(acts=[Act("parcel.ship", "1")])).receipts
    assert sql("SELECT destination FROM turnledger.outbox") == [("post",)]
