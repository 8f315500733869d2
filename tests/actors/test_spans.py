import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.shop import app, customer, noting
from turnledger import Conflict
from turnledger.actors.spans import Spans


async def test_one_trace_follows_a_turn_from_the_client_to_the_case_and_holds_no_text(run_app):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    client = await run_app(app.but(tracing=lambda: provider), hosts=2)
    assert client.link.spans
    client.link.spans = Spans(provider)  # A process can set its global provider only once.
    for key in "abcdef":
        chat = await customer(client, "381", key=key)
        exporter.clear()
        with provider.get_tracer("test").start_as_current_span("request"):
            reply = await chat.send("note zebra", key="zebra")
        case, conversation, turn, request = spans = exporter.get_finished_spans()
        assert [span.name for span in spans[:3]] == [
            "turnledger.case",
            "turnledger.conversation",
            "turnledger.turn",
        ]
        assert [span.parent.span_id for span in spans[:3]] == [span.context.span_id for span in spans[1:]]
        assert {span.context.trace_id for span in spans} == {request.context.trace_id}
        # In one process a span could find its parent by itself. These had it sent, as over Ray.
        assert case.parent.is_remote and conversation.parent.is_remote
        assert turn.attributes["turnledger.turn"] == reply.turn_id
    phases = [event.name for event in conversation.events]
    assert phases == ["interpreted", "reduced", "executing", "committed", "composed"]
    with pytest.raises(Conflict):
        await chat.send("note another zebra", key="zebra")
    spans = exporter.get_finished_spans()
    assert spans[-1].attributes["error.type"] == "key_reused"
    assert not any(word in span.to_json() for span in spans for word in ("zebra", '"ada"', '"shop"', '"381"'))


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
async def test_a_span_processor_that_raises_harms_no_turn(run_app, sql, hook):
    provider = TracerProvider()
    provider.add_span_processor(type("Broken", (SpanProcessor,), {hook: lambda *_, **__: 1 / 0})())
    chat = await customer(await run_app(app.but(tracing=lambda: provider)), "381")
    assert (await chat.send(acts=noting("a"))).receipts
    assert sql("SELECT attempt FROM turnledger.turns") == [(1,)]
