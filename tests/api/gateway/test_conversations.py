import asyncio
import json

import pytest

from tests.api.gateway import desk
from tests.api.gateway.site import STREAM, bearer, blocks, events, problem, receipts, until

JSON = {"Content-Type": "application/json"}


async def test_the_same_key_gives_a_user_the_same_conversation(http, ada):
    def opened(headers, **body):
        return http.post("/v1/conversations", json=body or None, headers=headers)

    first = (await opened(ada.headers, key="app", metadata={"screen": "home"})).json()
    assert first["metadata"] == {"screen": "home"}
    assert (await opened(ada.headers, key="app")).json() == first
    assert (await opened(bearer(ada.account, "bob"), key="app")).json()["id"] != first["id"]
    assert (await opened(ada.headers)).json()["id"] != (await opened(ada.headers)).json()["id"]


async def test_a_resent_turn_gets_the_same_bytes_and_other_content_conflicts(ada):
    first, second = await asyncio.gather(*(ada.post({"text": "note one"}, "k") for _ in range(2)))
    assert first.content == second.content
    assert receipts(first.json()) == ["Noted: one"]
    assert problem(await ada.post({"text": "note two"}, "k")) == (409, "key_reused")
    assert len((await ada.page())["items"]) == 1


async def test_history_holds_the_stored_reply_beside_each_cards_current_status(ada):
    asked = (await ada.post({"acts": [{"operation": "order.refund", "arguments": {"amount": 30}}]})).json()
    card = blocks(asked, "card")[0]["id"]
    assert (await ada.page())["items"][0]["cards"] == {card: "active"}
    done = await ada.confirm(asked)
    first, second = (await ada.page())["items"]
    assert (first["reply"], first["cards"], second["reply"]) == (asked, {card: "resolved"}, done)
    assert (await ada.order()).balance == 70


async def test_pages_give_each_turn_once_in_either_direction(ada):
    for number in range(5):
        await ada.say(f"note {number}")
    pages = [await ada.page(limit=2)]
    while pages[-1]["earlier"]:
        pages.append(await ada.page(limit=2, before=pages[-1]["earlier"]))
    assert [[item["cursor"] for item in page["items"]] for page in pages] == [[4, 5], [2, 3], [1]]
    assert [item["input"]["text"] for item in (await ada.page(after=3))["items"]] == ["note 3", "note 4"]


@pytest.mark.parametrize("query", ["limit=0", "limit=201", "before=x", "after=-1", "before=2&after=1"])
async def test_a_bad_page_is_refused(http, ada, query):
    assert problem(await http.get(f"{ada.turns}?{query}", headers=ada.headers)) == (422, "invalid_input")


async def test_a_proof_is_checked_and_never_stored(ada):
    asked = await ada.say("insure it")
    assert receipts(await ada.confirm(asked, proof="wrong")) == []
    assert receipts(await ada.confirm(asked, proof=desk.CODE)) == ["Insured"]
    assert "proof" not in json.dumps([item["input"] for item in (await ada.page())["items"]])


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"{}",
        b'{"text": "\xff"}',
        b'{"text": 5}',
        b'{"text": "note x", "user": "bob"}',
        b'{"text": "note x", "account": "other"}',
        b'{"text": "note x", "authority": {"proved": true}}',
        b'{"text": "note x", "timezone": "../etc/passwd"}',
        b'{"text": "note x", "\\ud800": 1}',
        b'{"click": {"card": "x", "option": "confirm", "proof": 5}}',
        b'{"acts": [{"operation": "order.refund", "arguments": {"amount": NaN}}]}',
        pytest.param(b'{"acts": ' + b"[" * 100_000, id="deep"),
    ],
)
async def test_a_bad_body_is_refused_and_leaves_no_turn(http, ada, body):
    assert problem(await http.post(ada.turns, content=body, headers=ada.headers | JSON)) == (
        422,
        "invalid_input",
    )
    assert (await ada.page())["items"] == []


async def test_a_byte_order_mark_and_half_an_emoji_are_read(http, ada):
    body = b'\xef\xbb\xbf{"text": "note a\\ud83d\\u0000b"}'
    assert receipts((await http.post(ada.turns, content=body, headers=ada.headers | JSON)).json()) == [
        "Noted: a\ufffd\ufffdb"
    ]


async def test_a_streamed_turn_gives_its_phases_and_then_the_stored_reply(http, ada):
    response = await http.post(ada.turns, json={"text": "note a\u2028b\nc"}, headers=ada.headers | STREAM)
    *steps, last = [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: ")]
    assert steps[0]["phase"] == "received"
    assert last == (await ada.page())["items"][0]["reply"]


async def test_a_streamed_turn_that_is_refused_gets_its_own_status(http, ada):
    refused = await http.post(ada.turns, json={"text": "x"}, headers=bearer(ada.account, "bob") | STREAM)
    assert problem(refused) == (404, "not_found")


async def test_progress_arrives_while_the_turn_runs_and_hanging_up_does_not_cancel_it(http, ada):
    gate = desk.gates["live"] = asyncio.Event()
    async with http.stream(
        "POST", ada.turns, json={"text": "wait for live"}, headers=ada.headers | STREAM
    ) as got:
        assert (await anext(events(got)))["event"] == "progress"
    gate.set()

    async def reply():
        return (await ada.page())["items"][0]["reply"]

    assert receipts(await until(reply)) == ["Passed live"]


async def test_the_feed_brings_a_late_receipt_and_resumes_after_its_last_id(http, ada):
    await ada.say("note first")
    async with http.stream("GET", f"{ada.feed}?after=1", headers=ada.headers) as response:
        feed = events(response)
        await ada.refund(30)
        seen = [await anext(feed) for _ in range(3)]
    assert [event["id"] for event in seen] == ["2", "3", "4"]
    assert (seen[2]["data"]["by_user"], receipts(seen[2]["data"]["reply"])) == (False, ["The bank paid: R-1"])
    async with http.stream(
        "GET", f"{ada.feed}?after=1", headers=ada.headers | {"Last-Event-ID": "3"}
    ) as response:
        assert await anext(events(response)) == seen[2]


async def test_a_feed_ends_when_its_token_does(http, ada):
    response = await http.get(ada.feed, headers=bearer(ada.account, "ada", seconds=3))
    assert response.status_code == 200
    assert response.text.startswith("retry: ")


@pytest.mark.parametrize("cursor", ["x", "-1", "1.5", "9" * 30])
async def test_a_feed_with_a_bad_cursor_is_refused(http, ada, cursor):
    by_query = await http.get(ada.feed, params={"after": cursor}, headers=ada.headers)
    by_header = await http.get(ada.feed, headers=ada.headers | {"Last-Event-ID": cursor})
    assert problem(by_query) == problem(by_header) == (422, "invalid_input")
