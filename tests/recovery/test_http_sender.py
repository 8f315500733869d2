import asyncio
import socket
from contextlib import asynccontextmanager

import pytest

from turnledger import Completed, HttpSender, Message, Permanent, Retryable, SetupError, Unknown
from turnledger.domain.values import CaseKey

MESSAGE = Message("key-1", "attempt-1", "shop", CaseKey("order", "381"), "payments", {"note": "é\r\n"})


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def response(status, body=b"", headers=b""):
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n%s\r\n%s" % (status, len(body), headers, body)


@asynccontextmanager
async def server(reply):
    """Reads a whole request, then writes `reply` and hangs up. With None it stays silent."""
    requests = []

    async def serve(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        headers = dict(line.split(": ", 1) for line in head.splitlines()[1:-1])
        requests.append((headers, await reader.readexactly(int(headers["content-length"]))))
        if reply is None:
            await reader.read()
        writer.write(reply or b"")
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listening:
        yield f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/refunds", requests


async def test_the_key_the_headers_and_the_payload_are_forwarded():
    async with server(response(201, b'{"reference": "R1"}')) as (url, requests):
        sender = HttpSender(url, headers={"Authorization": "token", "idempotency-key": "fixed"})
        assert await sender.send(MESSAGE) == Completed({"reference": "R1"})
    [(headers, body)] = requests
    assert (headers["idempotency-key"], headers["authorization"]) == ("key-1", "token")
    assert body.decode() == '{"note":"é\\r\\n"}'


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        (response(204), Completed()),
        (response(200, b"OK"), Completed()),
        (response(202, b'{"reference": "queued"}'), Completed()),
        (response(422), Permanent("http_422")),
        (response(429), Retryable("http_429")),
        (response(409), Unknown("http_409")),
        (response(500), Unknown("http_500")),
        (response(503), Unknown("http_503")),
        (response(307, headers=b"Location: /again\r\n"), Unknown("http_307")),
        (response(200, b" " * 1_000_001), Unknown("answer_too_large")),
        (response(200, b'{"reference": "R1"}')[:-5], Unknown("RemoteProtocolError")),
        (b"", Unknown("RemoteProtocolError")),
    ],
    ids=lambda value: repr(value)[:30],
)
async def test_each_response_gets_its_verdict_from_one_request(reply, verdict):
    async with server(reply) as (url, requests):
        assert await HttpSender(url).send(MESSAGE) == verdict
    assert len(requests) == 1


async def test_silence_after_the_request_left_is_unknown():
    async with server(None) as (url, requests):
        assert await HttpSender(url, seconds=1).send(MESSAGE) == Unknown("ReadTimeout")
    assert len(requests) == 1


async def test_a_refused_connection_is_retryable():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        sender = HttpSender(f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert await sender.send(MESSAGE) == Retryable("ConnectError")


@pytest.mark.parametrize("url", [None, "", "127.0.0.1/refunds", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_a_url_that_cannot_work_is_refused_at_once(url):
    with pytest.raises(SetupError):
        HttpSender(url)


@pytest.mark.parametrize("value", [None, "Bearer secret\n", "Bearer secret ", "Bearer sécret"])
def test_a_header_that_could_never_be_sent_is_refused_at_once_and_not_repeated(value):
    with pytest.raises(SetupError, match="Authorization") as refusal:
        HttpSender("http://127.0.0.1", headers={"Authorization": value})
    assert "cret" not in str(refusal.value)
