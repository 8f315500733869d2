"""What arrives while an erasure runs, or after it."""

import asyncio
from typing import Annotated

import pytest

from tests.audit.clinic import MARKER, Chart, Noted, app, patient, traces
from tests.shop import LOW
from turnledger import Act, App, Completed, Facts, NotFound, OutboxDispatcher, Send, Workflow, erase
from turnledger.audit import erase_scope

WHO = {"account": "clinic", "authority": "dpo"}


async def test_progress_counts_the_conversations(run_app, database_url):
    client, told = await run_app(app), []
    await patient(client, "ada", "1")
    await client.conversation(account="clinic", user="ada", key="phone")
    await erase(database_url, user="ada", preview=True, progress=lambda *step: told.append(step), **WHO)
    assert told == [("conversations", 1), ("conversations", 2)]


async def test_a_case_that_the_user_creates_during_the_scan_is_erased_too(run_app, database_url, monkeypatch):
    chat, loop, replies = await patient(await run_app(app), "ada", "1"), asyncio.get_running_loop(), []
    list_cases = erase_scope.of_user

    def list_then_create(*arguments):
        scope = list_cases(*arguments)
        if not replies:
            opening = chat.send(acts=[Act("chart.open_chart", None, {"name": MARKER, "note": "new"})])
            replies.append(asyncio.run_coroutine_threadsafe(opening, loop).result())
        return scope

    monkeypatch.setattr(erase_scope, "of_user", list_then_create)
    erased = await erase(database_url, user="ada", app=app, **WHO)
    assert replies[0].receipts[0].case in erased.cases
    assert traces(database_url) == []


async def test_a_late_answer_cannot_write_to_an_erased_case(run_app, database_url):
    charts, keys = Workflow("chart", Chart), []

    @charts.operation(risk=LOW)
    def refer(chart: Chart) -> tuple[Noted, Send]:
        return Noted(text="referred"), Send("lab", {}, answer="result")

    @charts.operation(via="outside")
    def result(chart: Chart, text: str) -> Noted:
        return Noted(text=text)

    class Lab:
        async def send(self, message):
            keys.append(message.key)
            return Completed()

    client = await run_app(App(charts))
    await (await patient(client, "ada", "1")).send(acts=[Act("chart.refer")])
    await OutboxDispatcher(client, {"lab": Lab()}).run_once()
    await erase(database_url, user="ada", **WHO)
    with pytest.raises(NotFound):
        await client.deliver(
            account="clinic", source="lab", key="1", send=keys[0], arguments={"text": MARKER}
        )
    assert traces(database_url) == []


async def test_erasures_do_not_use_up_another_users_attempts(run_app, database_url):
    charts, loading, loaded = Workflow("chart", Chart), asyncio.Event(), asyncio.Event()

    async def slowly(chart):
        loading.set()
        await loaded.wait()
        return "fine"

    @charts.operation(risk=LOW)
    def check(chart: Chart, found: Annotated[str, Facts(slowly)]) -> Noted:
        return Noted(text=found)

    client = await run_app(App(charts))
    chats = [await patient(client, user, user) for user in ("ada", "x", "y")]
    running = asyncio.create_task(chats[0].send(acts=[Act("chart.check")]))
    await loading.wait()
    for user in "xy":
        await erase(database_url, user=user, **WHO)
    loaded.set()
    assert [receipt.text for receipt in (await running).receipts] == ["Noted: fine"]
