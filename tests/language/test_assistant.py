import asyncio
import pickle

import orjson
import pytest

from tests.language.planner import ROME, app, planning, seed, trips
from tests.language.scripts import Script, codes, events, prose, request, unit
from turnledger import Reply, SetupError, start
from turnledger.language.assistant import with_model
from turnledger.language.budget import REPLY, SANDBOX, UNDERSTANDING
from turnledger.testing.scripted_model import Delayed, ScriptedModel

RENAME = request("Call Rome Spring", "trip.rename", {"name": "Spring"}, case="Rome")
ASKED = [unit("question", f"and {name}?", case=name) for name in ("Rome", "Oslo")]
BOUNDS = {
    "calls": {"calls": 1},
    "depth": {"depth": 1},
    "reads": {"reads": 1},
    "prompt_tokens": {"prompt_tokens": 50},
    "wall_clock": {"seconds": 0.05},
}


def hanging(bound, task):
    return {task: Delayed(60, {})} if bound == "wall_clock" else {}


@pytest.mark.parametrize("bound", BOUNDS)
async def test_a_budget_spent_before_the_commit_fails_the_turn_and_names_its_bound(run_app, sql, bound):
    talk = await planning(run_app, understanding=UNDERSTANDING.but(**BOUNDS[bound]))
    reply = await talk.say(RENAME, *ASKED, **hanging(bound, "read"))
    assert codes(reply) == ["budget_exhausted", "turn_failed"]
    assert bound in reply.notices[0].text.replace(" ", "_")
    assert (await talk.state(ROME)).name == "Rome"
    [(plan,)] = sql("select plan from turnledger.turns where id = %s", reply.turn_id)
    assert [call["task"] for call in plan.get("calls", [])] == talk.tasks


@pytest.mark.parametrize("bound", BOUNDS)
async def test_a_budget_spent_after_the_commit_leaves_the_receipt_and_no_prose(run_app, sql, bound):
    talk = await planning(run_app, reply=REPLY.but(**BOUNDS[bound]))
    reply = await talk.say(RENAME, *ASKED, **hanging(bound, "review"))
    assert (events(reply), prose(reply), codes(reply)) == (["renamed"], [], ["budget_exhausted"])
    assert bound in reply.notices[0].text.replace(" ", "_")
    [(ending,)] = sql("select ending from turnledger.turns where id = %s", reply.turn_id)
    assert [call["task"] for call in ending.get("calls", [])] == talk.tasks[3:]


async def test_the_sandbox_has_one_budget_for_the_whole_turn_at_any_effort(run_app):
    sandboxed = app.but(mode="sandboxed_autonomous", acknowledge_autonomy=True)
    talk = await planning(run_app, sandboxed)
    reply = await talk.say(RENAME, parts={"effort": "high"})
    assert (events(reply), codes(reply), len(talk.tasks)) == (
        ["renamed"],
        ["budget_exhausted"],
        SANDBOX.calls,
    )


async def test_the_sandbox_makes_sixteen_reads_before_and_after_the_commit_together(run_app):
    talk = await planning(run_app, app.but(mode="sandboxed_autonomous", acknowledge_autonomy=True))
    reply = await talk.say(RENAME, *ASKED * 8)
    assert (codes(reply), reply.answers, talk.tasks) == (["budget_exhausted", "turn_failed"], [], ["read"])
    assert "(reads)" in reply.notices[0].text
    reply = await talk.say(RENAME, *ASKED * 7, ASKED[0])
    assert (events(reply), len(reply.answers), talk.tasks) == (["renamed"], 15, ["read", "extract", "verify"])
    assert [notice.text for notice in reply.notices] == ["This turn reached its limit (reads)."]


async def test_the_trace_follows_a_turn_from_message_to_reply_and_only_its_owner_reads_it(run_app, tmp_path):
    path = tmp_path / "trace.jsonl"
    talk = await planning(run_app, trace=path)
    reply = await talk.say(RENAME)
    lines = [
        line for line in map(orjson.loads, path.read_bytes().splitlines()) if line["turn"] == reply.turn_id
    ]
    assert [line["kind"] for line in lines] == [
        "message",
        *["call"] * 3,
        "understanding",
        "call",
        "call",
        "reply",
    ]
    assert lines[0]["input"]["text"] == RENAME["text"]
    assert Reply.model_validate(lines[-1]["reply"]) == reply
    assert path.stat().st_mode & 0o777 == 0o600


async def test_step_prose_is_streamed_on_request_and_may_fail(run_app):
    talk = await planning(run_app, step_prose=True)
    talk.script.units, talk.script.tasks = [RENAME], {"step": {"text": "Looking at\nthe name"}}
    *progress, _ = [item async for item in talk.chat.stream(RENAME["text"])]
    assert "Looking at the name" in [item.step for item in progress]
    again = request("Call it Autumn", "trip.rename", {"name": "Autumn"}, case="Spring")
    assert events(await talk.say(again, step="not JSON")) == ["renamed"]


def test_a_faulty_setup_is_refused_before_any_turn(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    copied = pickle.loads(pickle.dumps(with_model(app, "openai:gpt-5").options.interpreter))
    with pytest.raises(SetupError, match="OPENAI_API_KEY"):
        copied.check()
    with pytest.raises(SetupError, match="Cannot write the trace"):
        with_model(app, ScriptedModel({}), trace=tmp_path / "absent" / "t.jsonl").options.narrator.check()
    for models in ([], None):
        with pytest.raises(SetupError, match="provider:name"):
            with_model(app, models)


async def test_steps_stream_through_ray_before_the_commit_and_leaving_cancels_nothing(database_url, tmp_path):
    gate, script = tmp_path / "gate", Script(RENAME)

    async def answer(asked):
        while asked.task == "verify" and not gate.exists():
            await asyncio.sleep(0.02)
        return script(asked)

    slow = UNDERSTANDING.but(seconds=120, call_seconds=120)
    assistant = with_model(app, ScriptedModel(answer), understanding=slow)
    async with start(assistant, database_url=database_url, hosts=1) as client, asyncio.timeout(120):
        await seed(client)
        chat, seen = await client.conversation(account="acme", user="ada"), []
        stream = chat.stream(RENAME["text"], key="left")
        while len(seen) < 4:
            seen.append(await anext(stream))
        await stream.aclose()
        assert [tuple(progress) for progress in seen] == [
            ("received", None),
            ("received", "Reading the message"),
            ("received", "Reading a request: Rename"),
            ("received", "Checking the reading against your words"),
        ]
        assert (await client.load_case(trips, ROME, account="acme")).revision == 1
        gate.touch()
        while (await chat.turns())[-1].reply is None:
            await asyncio.sleep(0.05)
        assert events((await chat.turns())[-1].reply) == ["renamed"]
