"""Server-sent events: a turn's progress, and a conversation's feed."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

from fastapi.sse import EventSourceResponse, format_sse_event
from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from turnledger.actors.pipeline import Progress
from turnledger.gateway.problems import describe

MEDIA_TYPE = "text/event-stream"
_PING_SECONDS = 15
# Without this, nginx holds the events back until the stream ends.
_HEADERS = {"X-Accel-Buffering": "no"}


def stream(events: AsyncIterator[bytes], *, until: Callable[[], Awaitable[object]]) -> Response:
    return EventSourceResponse(_kept_alive(events, until), headers=_HEADERS)


async def streamed_turn(take: Callable[..., Awaitable[str]]) -> Response:
    """A turn that is refused before it is received gets its own status, and no stream."""
    steps: asyncio.Queue[Progress | None] = asyncio.Queue()
    turn = asyncio.ensure_future(take(listener=steps.put_nowait))
    turn.add_done_callback(lambda _: steps.put_nowait(None))
    first = await steps.get()
    if first is None:
        turn.result()

    async def events() -> AsyncIterator[bytes]:
        step = first
        while step:
            yield format_sse_event(event="progress", data_str=to_json(step._asdict()).decode())
            step = await steps.get()
        yield format_sse_event(event="reply", data_str=turn.result())

    return _TurnStream(events(), turn)


class _TurnStream(EventSourceResponse):
    """Hanging up does not cancel the turn, so it does not give back the account's share either."""

    def __init__(self, events: AsyncIterator[bytes], turn: asyncio.Future[str]) -> None:
        super().__init__(_kept_alive(events, asyncio.Event().wait), headers=_HEADERS)
        self._turn = turn

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await asyncio.gather(self._turn, return_exceptions=True)


async def _kept_alive(
    events: AsyncIterator[bytes], until: Callable[[], Awaitable[object]]
) -> AsyncIterator[bytes]:
    """Pings keep proxies from closing a quiet stream. An error becomes its last event."""
    end = asyncio.ensure_future(until())
    coming = asyncio.ensure_future(anext(events, b""))
    try:
        while not end.done():
            await asyncio.wait([coming, end], timeout=_PING_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if not coming.done():
                yield format_sse_event(comment="ping")
            elif event := coming.result():
                yield event
                coming = asyncio.ensure_future(anext(events, b""))
            else:
                break
    except Exception as error:
        yield format_sse_event(event="problem", data_str=describe(error).model_dump_json())
    finally:
        coming.cancel()
        end.cancel()
