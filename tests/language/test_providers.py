import asyncio
import json
import logging
import pickle
import subprocess
import sys
import traceback
from contextlib import suppress

import pytest

from tests.language.picking import RED, Pick, pick, runner_for, verdicts
from tests.language.provider_server import ProviderServer, fails, hangs, says, sends, writes
from turnledger.domain.errors import SetupError
from turnledger.language.model import ModelFailed, Request
from turnledger.language.providers import Models, ProviderModel
from turnledger.language.tasks import schema_json

KEY = "sk-test-0123456789abcdef"
GOOD = RED.model_dump_json()
NAMES = {
    "openai": "gpt-test",
    "anthropic": "claude-haiku-4-5",
    "google": "gemini-3-flash",
    "ollama": "qwen3:8b",
    "vllm": "Qwen/Qwen3-8B",
    "compatible": "meta-llama/Llama-3.1-8B",
}
HOSTED = ["openai", "anthropic", "google"]
REQUEST = Request("pick", "Pick.", "{}", schema_json(Pick))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for provider in NAMES:
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
    with ProviderServer() as server:
        yield server


@pytest.fixture
async def connect(server):
    made = []

    def connect(provider, *steps):
        server.steps += steps
        made.append(ProviderModel(f"{provider}:{NAMES[provider]}@{server.url}"))
        # As a host does, so that importing the client is no part of a call's time. Some tests lack a key.
        with suppress(SetupError):
            made[-1].check()
        return made[-1]

    yield connect
    for model in made:
        await model.close()


@pytest.fixture(params=HOSTED)
def provider(request):
    return request.param


@pytest.mark.parametrize("provider", NAMES)
async def test_a_call_sends_the_schema_and_the_key_and_records_the_tokens(provider, connect, server):
    runner = runner_for(Models(connect(provider, says(GOOD))))
    assert (await runner.run(pick())).answer == RED
    [call], [sent] = runner.calls, server.received
    assert (call.provider, call.model) == (provider, NAMES[provider])
    assert (call.input_tokens, call.output_tokens) == (11, 7)
    assert any(KEY in value for value in sent.headers.values())
    if provider == "anthropic":
        instructions, schema = sent.body["system"], sent.body["output_config"]["format"]["schema"]
    elif provider == "google":
        instructions = sent.body["systemInstruction"]
        schema = sent.body["generationConfig"]["responseJsonSchema"]
    else:
        instructions, output = sent.body["messages"][0], sent.body["response_format"]["json_schema"]
        schema = output["schema"]
        assert output.get("strict") or provider == "ollama"
        assert [message["role"] for message in sent.body["messages"]] == ["system", "user"]
        assert instructions["content"].count("green") == (provider != "openai")
    assert schema["properties"]["colour"]["enum"] == ["red", "green", "blue"]
    assert "Pick a colour." in str(instructions)
    assert "one red" not in str(instructions)
    assert "one red" in str(sent.body)


@pytest.mark.parametrize("status", [400, 401, 404, 429, 500, 503])
async def test_an_http_error_costs_exactly_one_request(provider, status, connect, server):
    runner = runner_for(Models(connect(provider, fails(status), says(GOOD))))
    result = await runner.run(pick())
    assert (result.answer, result.failure) == (None, "unavailable")
    assert f"HTTP {status}" in result.error
    assert len(server.received) == len(runner.calls) == 1


async def test_a_rejected_key_names_its_variable(provider, connect):
    with pytest.raises(ModelFailed, match=f"{provider.upper()}_API_KEY"):
        await connect(provider, fails(401)).answer(REQUEST)


async def test_a_hang_ends_at_the_deadline_and_the_client_still_works(provider, connect, server):
    model = connect(provider, says(GOOD), hangs, says(GOOD))
    await model.answer(REQUEST)
    assert (await runner_for(Models(model), call_seconds=0.5).run(pick())).failure == "timeout"
    assert (await model.answer(REQUEST)).text == GOOD
    assert len(server.received) == 3


@pytest.mark.parametrize("ending", ["truncated", "refused"])
async def test_a_cut_or_refused_reply_is_discarded_even_if_it_would_validate(provider, ending, connect):
    runner = runner_for(Models(connect(provider, says(GOOD, ending))))
    assert (await runner.run(pick())).answer is None
    assert verdicts(runner) == [ending]
    assert runner.calls[0].input_tokens == 11


async def test_an_answer_that_is_not_json_is_repaired(provider, connect, server):
    runner = runner_for(Models(connect(provider, says("Red, of course!"), says(GOOD))))
    assert (await runner.run(pick())).answer == RED
    assert verdicts(runner) == ["invalid", "accepted"]
    assert "The answer is not JSON" in str(server.received[1].body)


@pytest.mark.parametrize(
    "step",
    [
        sends("<html>Welcome</html>"),
        sends("{}"),
        writes(""),
        writes("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{"),
    ],
    ids=["html", "empty object", "closed", "cut body"],
)
async def test_a_broken_http_reply_is_one_failed_call(provider, step, connect, server):
    with pytest.raises(ModelFailed):
        await connect(provider, step, says(GOOD)).answer(REQUEST)
    assert len(server.received) == 1


async def test_the_second_provider_serves_when_the_first_is_down(connect):
    runner = runner_for(Models(connect("openai", fails(500)), connect("anthropic", says(GOOD))))
    assert (await runner.run(pick())).answer == RED
    assert [(call.provider, call.verdict, call.fallback) for call in runner.calls] == [
        ("openai", "unavailable", False),
        ("anthropic", "accepted", True),
    ]


@pytest.mark.parametrize("name", ["anthropic:claude-2.1", "ollama:gpt-oss:120b-cloud"])
@pytest.mark.filterwarnings("ignore:.*(deprecated|retired)")
async def test_a_model_that_cannot_enforce_a_schema_is_refused_and_sent_nothing(name, connect, server):
    models = Models(f"{name}@{server.url}", connect("openai", says(GOOD)))
    with pytest.raises(SetupError, match="enforce a JSON schema"):
        models.check()
    runner = runner_for(models)
    assert (await runner.run(pick())).answer == RED
    assert verdicts(runner) == ["incapable", "accepted"]
    assert len(server.received) == 1
    await models.close()


@pytest.mark.parametrize(
    "step",
    [fails(401, KEY), fails(500, KEY), says(KEY), says(KEY, "refused"), sends(KEY), writes(f"{KEY}\r\n\r\n")],
    ids=["401", "500", "answer", "refusal", "body", "status line"],
)
async def test_an_echoed_key_reaches_no_log_error_record_or_trace(provider, step, connect, caplog, recwarn):
    caplog.set_level(logging.DEBUG)
    model, traced = connect(provider, step, step), []
    runner = runner_for(Models(model), traced.append)
    result = await runner.run(pick())
    with pytest.raises(ModelFailed) as raised:
        await model.answer(REQUEST)
    assert raised.value.__context__ is None
    assert "The task pick failed" in caplog.text
    warned = [str(warning.message) for warning in recwarn]
    assert KEY not in str([result, runner.calls, traced, warned, traceback.format_exception(raised.value)])
    assert [record.name for record in caplog.records if KEY in caplog.handler.format(record)] == []


async def test_a_used_model_pickles_without_its_key_and_reads_it_where_it_runs(
    provider, connect, server, monkeypatch
):
    model = connect(provider, says(GOOD), says(GOOD))
    await model.answer(REQUEST)
    pickled = pickle.dumps(Models(model))
    assert KEY.encode() not in pickled
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", " the-key-of-the-host\n")
    copy = pickle.loads(pickled)
    assert (await runner_for(copy).run(pick())).answer == RED
    await copy.close()
    assert any(value.endswith("the-key-of-the-host") for value in server.received[1].headers.values())


async def test_a_model_outlives_an_event_loop_and_a_close(connect):
    model = connect("openai", says(GOOD), says(GOOD), says(GOOD))
    assert (await asyncio.to_thread(asyncio.run, model.answer(REQUEST))).text == GOOD
    assert (await model.answer(REQUEST)).text == GOOD
    await model.close()
    assert (await model.answer(REQUEST)).text == GOOD


@pytest.mark.parametrize("provider", ["ollama", "vllm", "compatible"])
async def test_a_server_of_your_own_needs_no_key_and_never_gets_openais(
    provider, connect, server, monkeypatch
):
    monkeypatch.delenv(f"{provider.upper()}_API_KEY")
    model = connect(provider, says(GOOD))
    model.check()
    assert (await model.answer(REQUEST)).text == GOOD
    assert KEY not in json.dumps(server.received)


@pytest.mark.parametrize("key", ["", f'"{KEY}"', f"{KEY}\nmore", f"{KEY}\u200b"])
async def test_a_missing_or_mangled_key_names_its_variable(provider, key, connect, server, monkeypatch):
    variable = f"{provider.upper()}_API_KEY"
    monkeypatch.setenv(variable, key)
    model = connect(provider)
    with pytest.raises(SetupError, match=variable) as raised:
        model.check()
    with pytest.raises(ModelFailed, match=variable):
        await model.answer(REQUEST)
    assert KEY not in str(raised.value)
    assert server.received == []


def test_no_client_is_imported_before_use_and_a_missing_one_names_its_extra(server):
    program = f"""
import sys
import turnledger.language.runner
from turnledger.language.providers import Models
models = Models("anthropic:claude-haiku-4-5@{server.url}")
assert "pydantic_ai" not in sys.modules
sys.modules["pydantic_ai"] = None
models.check()
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert ran.stderr.strip().endswith("Run: pip install 'turnledger[anthropic]'")


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("gpt-5", "provider:name"),
        ("openai:", "provider:name"),
        (f"opnai:{KEY}", "openai, anthropic"),
        ("compatible:http://127.0.0.1/v1", "provider:name@URL"),
        ("ollama:qwen3", "server's URL"),
        ("vllm:m@127.0.0.1:8000", "starts with http"),
        (f"vllm:m@http://me:{KEY}@127.0.0.1/v1", "no password"),
        (f"vllm:m@http://127.0.0.1/v1?key={KEY}", "no query"),
    ],
)
def test_a_bad_spec_says_what_to_write_and_is_not_repeated(spec, advice):
    with pytest.raises(SetupError, match=advice) as raised:
        ProviderModel(spec)
    assert KEY not in str(raised.value)


def test_a_spec_is_read_as_people_type_it():
    model = ProviderModel(" Ollama: qwen3:8b@http://127.0.0.1:1/v1\n")
    assert (model.provider, model.name, model.url) == ("ollama", "qwen3:8b", "http://127.0.0.1:1/v1")
