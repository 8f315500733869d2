"""Provider keys: read from the environment where a call is made, and kept out of the logs."""

import logging
import os
import traceback
from collections.abc import Sequence
from dataclasses import dataclass

from turnledger.domain.errors import SetupError

# The client libraries log status lines, headers and errors as a server wrote them.
_CLIENT_LOGGERS = (
    "openai._base_client",
    "openai._response",
    "anthropic._base_client",
    "anthropic._response",
    "google_genai._api_client",
    "httpx2",
    "httpcore2.http11",
    "httpcore2.http2",
)
# Local servers take placeholders such as "ollama", which ordinary text may contain.
_SHORTEST_SECRET = 12


def read_key(variables: Sequence[str]) -> str | None:
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()) or set(key) & set(" \"'"):
                raise SetupError(f"{variable} holds a space, a quote or a character that no key has.")
            return key
    return None


def reveals(text: str, key: str | None) -> bool:
    return key is not None and len(key) >= _SHORTEST_SECRET and key in text


def hide_from_logs(key: str) -> None:
    for name in _CLIENT_LOGGERS:
        logging.getLogger(name).addFilter(_Redaction(key))


@dataclass(frozen=True, repr=False)
class _Redaction:
    """Equal for equal keys, so a logger keeps one for each."""

    key: str

    def filter(self, record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if record.exc_info:
            text += "\n" + "".join(traceback.format_exception(*record.exc_info))
        if reveals(text, self.key):
            record.msg, record.args, record.exc_info = text.replace(self.key, "[key]"), None, None
        return True
