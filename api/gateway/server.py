"""Runs the gateway on uvicorn, in the caller's event loop."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import uvicorn
from starlette.types import ASGIApp

from turnledger.domain.errors import SetupError

DRAIN_SECONDS = 30


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Signals are the caller's, who has more to stop than this server."""
        return nullcontext()


def bind(host: str, port: int) -> socket.socket:
    """Apart from `serving`, so that a port in use is found before anything slow has started."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from None


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket, closing: asyncio.Event) -> AsyncIterator[None]:
    """On the way out it takes no new connection, and lets the requests at work finish."""
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than the 60 s of common load balancers, which would otherwise reuse a closed connection.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        while not server.started:
            if (await asyncio.wait([running], timeout=0.01))[0]:
                running.result()
        yield
    finally:
        closing.set()
        server.should_exit = True
        await running
