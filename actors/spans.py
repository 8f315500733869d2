"""OpenTelemetry spans. Only an application that turns tracing on imports this."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from turnledger.domain.errors import TurnledgerError

T = TypeVar("T")

log = logging.getLogger("turnledger")

Carrier = dict[str, str]
"""A W3C trace context, with no baggage: that is the caller's data."""


class Spans:
    def __init__(self, provider: trace.TracerProvider | None = None) -> None:
        """With no provider, this process's global one."""
        self._tracer = trace.get_tracer("turnledger", tracer_provider=provider)
        self._format = TraceContextTextMapPropagator()

    async def around(
        self, name: str, parent: Carrier | None, work: Callable[[], Awaitable[T]], **attributes: str | int
    ) -> T:
        """With no `parent`, the span goes under the current one."""
        span: trace.Span = trace.INVALID_SPAN
        with _harmless():
            span = self._tracer.start_span(
                f"turnledger.{name}",
                context=None if parent is None else self._format.extract(parent),
                attributes={f"turnledger.{key}": value for key, value in attributes.items()},
            )
        # An error's text may quote a user, so only its code is kept.
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            try:
                return await work()
            except Exception as error:
                code = error.code if isinstance(error, TurnledgerError) else type(error).__name__
                span.set_attribute("error.type", code)
                span.set_status(trace.StatusCode.ERROR)
                raise
            finally:
                with _harmless():
                    span.end()

    def mark(self, name: str) -> None:
        trace.get_current_span().add_event(name)

    def carrier(self) -> Carrier:
        carrier: Carrier = {}
        self._format.inject(carrier)
        return carrier


@contextmanager
def _harmless() -> Iterator[None]:
    """Starting and ending a span run the application's samplers and processors."""
    try:
        yield
    except Exception:
        log.exception("A span was lost")
