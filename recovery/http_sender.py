"""A sender that posts JSON. Only what provably had no effect is tried again."""

import re
import ssl
from collections.abc import Mapping
from functools import cache

import httpx
from pydantic_core import from_json, to_json

from turnledger.domain.errors import SetupError
from turnledger.domain.sends import Completed, Message, Permanent, Retryable, Unknown, Verdict

ANSWER_BYTES = 1_000_000

# No byte of the request has left when one of these is raised.
_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
# By definition, the server did not act on the request.
_TURNED_AWAY = (408, 425, 429)
# Servers that deduplicate say this while an earlier attempt under the key is running.
_CONFLICT = 409
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"(?! )[ -~]*(?<! )")


class HttpSender:
    """Posts each payload to `url`, with its key in the `Idempotency-Key` header.

    Say `deduplicates=True` only if the server acts once for each key.
    """

    def __init__(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        deduplicates: bool = False,
        seconds: float = 25,
    ) -> None:
        try:
            parsed = httpx.URL(url)
        except (httpx.InvalidURL, TypeError):
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise SetupError("A sender's URL must be like https://payments.example.com/refunds.")
        # Left to the first send, such a mistake would make every outcome unknown. No value is repeated.
        for name, value in (headers or {}).items():
            if not (
                _HEADER_NAME.fullmatch(str(name))
                and isinstance(value, str)
                and _HEADER_VALUE.fullmatch(value)
            ):
                raise SetupError(
                    f"The header {name!r} must be ASCII text on one line, with no space at either end."
                )
        self.deduplicates = deduplicates
        self._url = url
        self._headers = dict(headers or {})
        self._timeout = httpx.Timeout(seconds, connect=min(seconds, 5))

    async def send(self, message: Message, /) -> Verdict:
        headers = httpx.Headers(self._headers)
        headers.update({"Content-Type": "application/json", "Idempotency-Key": message.key})
        try:
            # A new connection each time: on a kept one that the server has closed, a failure proves nothing.
            async with (
                httpx.AsyncClient(timeout=self._timeout, verify=_trusted()) as http,
                http.stream("POST", self._url, content=to_json(message.payload), headers=headers) as response,
            ):
                return await _verdict(response)
        except _NEVER_LEFT as error:
            return Retryable(type(error).__name__)
        except httpx.HTTPError as error:
            return Unknown(type(error).__name__)


async def _verdict(response: httpx.Response) -> Verdict:
    status = response.status_code
    if status in _TURNED_AWAY:
        return Retryable(f"http_{status}")
    if response.is_client_error and status != _CONFLICT:
        return Permanent(f"http_{status}")
    if not response.is_success:
        return Unknown(f"http_{status}")
    if status == httpx.codes.ACCEPTED:
        return Completed()
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > ANSWER_BYTES:
            return Unknown("answer_too_large")
    try:
        answer = from_json(body)
    except ValueError:
        return Completed()
    return Completed(answer if answer and isinstance(answer, dict) else None)


@cache
def _trusted() -> ssl.SSLContext:
    """Loading the certificates takes longer than most sends do."""
    return httpx.create_ssl_context()
