"""Joins a running Ray cluster by its address, or says quickly why it cannot."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import ray
from ray._private import services
from ray.exceptions import AuthenticationError

from turnledger.actors.ray_settings import ray_settings
from turnledger.domain.errors import SetupError, TurnledgerError, Unavailable

CONNECT_SECONDS = 4
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
HTTP2_SETTINGS = b"\x04"


@contextmanager
def cluster_ray(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            if address == "auto":
                address = services.get_ray_address_from_environment(address, None)
            stack.enter_context(ray_settings({}, loopback=_probe(address) in ("127.0.0.1", "::1")))
            stack.callback(ray.shutdown)
            ray.init(address=address, logging_level=logging.ERROR)
        except Exception as error:
            raise _connection_error(address, error) from error
        yield


def _probe(address: str) -> str:
    """Return the IP address at which a gRPC server answers. Ray itself would keep trying for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    host, port = parts.hostname, parts.port or (10001 if parts.scheme == "ray" else None)
    if not host or not port or parts.scheme not in ("", "ray"):
        raise ValueError("write the address as HOST:PORT, ray://HOST:PORT or auto")
    with socket.create_connection((host, port), timeout=CONNECT_SECONDS) as connection:
        if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
            connection.sendall(HTTP2_PREFACE)
            if connection.recv(9)[3:4] != HTTP2_SETTINGS:
                raise ConnectionError("another kind of server uses that port")
        return str(connection.getpeername()[0])


def _connection_error(address: str, error: Exception) -> TurnledgerError:
    if isinstance(error, AuthenticationError):
        return SetupError(
            f"The Ray cluster at {address} needs its token. Set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH, "
            "or RAY_AUTH_MODE=disabled if the cluster runs without one."
        )
    if isinstance(error, OSError):
        return Unavailable(
            f"No Ray cluster answers at {address} ({error.__cause__ or error}). "
            "Check --ray-address, or leave it out to use the embedded Ray."
        )
    return SetupError(f"Cannot join a Ray cluster at {address!r}: {error}")
