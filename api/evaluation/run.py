"""Plays labelled cases, each on a database of its own. No dispatcher runs, so no send ever leaves."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

from turnledger.actors.chat import Chat
from turnledger.actors.client import Client
from turnledger.actors.threads import on_a_thread
from turnledger.audit.log import event_page
from turnledger.domain.acts import Understanding
from turnledger.domain.app import App
from turnledger.domain.blocks import Card, Reply
from turnledger.domain.calls import Effort
from turnledger.domain.errors import InvalidInput, SetupError, TurnledgerError
from turnledger.domain.events import RecordedEvent
from turnledger.domain.plan import Plan
from turnledger.domain.scene import Narration, Outcome, Scene
from turnledger.domain.values import CaseKey
from turnledger.evaluation.claims import judge_claims
from turnledger.evaluation.corpus import LabelledCase, LabelledTurn, address
from turnledger.evaluation.effects import judge_final, judge_turn
from turnledger.evaluation.patterns import holds
from turnledger.evaluation.results import CaseResult, Finding, Observed, TurnResult
from turnledger.journal.embedded import embedded_postgres
from turnledger.journal.history import history
from turnledger.journal.scratch import scratch_database
from turnledger.language.assistant import Assistant
from turnledger.testing.clock import Clock
from turnledger.testing.in_process import run_in_process

# Each running case holds connections, of which the embedded server has a fixed number.
MOST_PARALLEL = 8
_EVERY_EVENT = 2**31 - 1


async def evaluate(
    app: App,
    cases: Sequence[LabelledCase],
    *,
    effort: Effort = "medium",
    parallel: int = 4,
    server_url: str | None = None,
    progress: Callable[[CaseResult], object] = lambda result: None,
) -> list[CaseResult]:
    """Results come in the corpus's order. With no `server_url`, a temporary PostgreSQL is started."""
    if not 1 <= parallel <= MOST_PARALLEL:
        raise InvalidInput(f"Run 1 to {MOST_PARALLEL} cases side by side.")
    places = asyncio.Semaphore(parallel)

    async def play(url: str, case: LabelledCase) -> CaseResult:
        async with places:
            try:
                result = await _play(app, case, effort, url)
            except TurnledgerError as error:
                raise SetupError(f"{case.file}, case {case.name!r} could not run: {error}") from error
        progress(result)
        return result

    async with AsyncExitStack() as stack:
        if isinstance(assistant := app.options.interpreter, Assistant):
            await asyncio.to_thread(assistant.check)
            stack.push_async_callback(assistant.close)
        url = server_url or await stack.enter_async_context(_temporary_server())
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(play(url, case)) for case in cases]
        except* TurnledgerError as failed:
            raise failed.exceptions[0] from None
    return [task.result() for task in tasks]


@asynccontextmanager
async def _temporary_server() -> AsyncIterator[str]:
    with TemporaryDirectory(prefix="turnledger-eval-") as folder:
        async with on_a_thread(embedded_postgres(Path(folder))) as url:
            yield url


class _Witness:
    """Sees a reply before it is narrated, and keeps a case's host from closing the model that all share."""

    def __init__(self, app: App) -> None:
        self._options = app.options
        self.unnarrated: dict[str, Reply] = {}

    async def understand(self, scene: Scene, /) -> Understanding:
        assert self._options.interpreter is not None
        return await self._options.interpreter.understand(scene)

    async def narrate(self, scene: Scene, outcome: Outcome, /) -> Narration:
        assert self._options.narrator is not None
        self.unnarrated[scene.turn.id] = outcome.reply
        return await self._options.narrator.narrate(scene, outcome)


async def _play(app: App, case: LabelledCase, effort: Effort, server_url: str) -> CaseResult:
    clock, witness = Clock(case.now), _Witness(app)
    watched = {role: witness for role in ("interpreter", "narrator") if getattr(app.options, role)}
    app = app.but(clock=clock, senders={}, **watched)
    async with on_a_thread(scratch_database(server_url)) as url, run_in_process(app, url) as client:
        before = await _seed(app, client, case)
        chat = await client.conversation(account=case.account, user=case.user)
        journal = _Journal(url, case.account)
        await asyncio.to_thread(journal.skip_seeding)
        turns: list[TurnResult] = []
        cards: list[Card] = []
        for number, label in enumerate(case.turns, 1):
            if label.now:
                clock.advance(label.now - clock())
            started = monotonic()
            reply = await _take(chat, case, label, cards, effort)
            result = TurnResult(
                say=label.say,
                click=label.click,
                reply=reply.as_text() if reply else "",
                findings=(Finding(kind="misreading", detail=f"No card has the option {label.click!r}."),),
                calls=(),
                latency_ms=int((monotonic() - started) * 1000),
            )
            if reply:
                cards = reply.cards or cards
                unnarrated = witness.unnarrated.get(reply.turn_id, reply)
                seen = await asyncio.to_thread(journal.observe, reply, unnarrated)
                found = [*judge_turn(case, label, seen), *judge_claims(case, label, seen, journal.events)]
                if number == len(case.turns) and not found:
                    found += judge_final(case, before, await _states(client, case))
                result = result.but(findings=tuple(found), calls=tuple(seen.calls))
            turns.append(result)
            if result.findings:
                break
    return CaseResult(file=case.file, name=case.name, turns=tuple(turns))


async def _seed(app: App, client: Client, case: LabelledCase) -> dict[CaseKey, Any]:
    """In the order of the application's workflows, and again for a row that needs a later one."""
    waiting = sorted(case.seeded.items(), key=lambda pair: list(app.workflows).index(pair[0].workflow))
    while waiting:
        failed = {}
        for key, state in waiting:
            owner = (
                None if app.workflows[key.workflow].has_owner else case.owners.get(address(key), case.user)
            )
            try:
                await client.create_case(*key, state, account=case.account, owner=owner)
            except TurnledgerError as error:
                failed[key] = InvalidInput(f"{address(key)} cannot be seeded: {error}")
        if len(failed) == len(waiting):
            raise failed[waiting[0][0]]
        waiting = [pair for pair in waiting if pair[0] in failed]
    return await _states(client, case)


async def _states(client: Client, case: LabelledCase) -> dict[CaseKey, Any]:
    return {key: (await client.load_case(*key, account=case.account)).state for key in case.seeded}


async def _take(
    chat: Chat, case: LabelledCase, label: LabelledTurn, cards: Sequence[Card], effort: Effort
) -> Reply | None:
    """A click names an option of the latest cards, by its id or by a part of its label."""
    where: dict[str, Any] = {"locale": case.locale, "timezone": case.timezone}
    if label.click is None:
        return await chat.send(label.say or "", effort=effort, **where)
    buttons = [(card, button) for card in cards for button in card.options]
    named = [pair for pair in buttons if pair[1].id == label.click]
    for card, button in named or [pair for pair in buttons if holds(pair[1].label, label.click)]:
        return await chat.click(card, button.id, text=label.text, selected=label.selected, **where)
    return None


class _Journal:
    """Follows one case's database."""

    def __init__(self, url: str, account: str) -> None:
        self._url = url
        self._account = account
        self._cursor = 0
        self.events: list[RecordedEvent] = []

    def skip_seeding(self) -> None:
        with history(self._url) as past:
            self._cursor = past.head()

    def observe(self, reply: Reply, unnarrated: Reply) -> Observed:
        with history(self._url) as past:
            page = event_page(past, None, self._cursor, _EVERY_EVENT)
            commands = past.commands(self._account, list(dict.fromkeys(e.command for e in page.events)))
            stored = past.turn(self._account, reply.turn_id)
        self._cursor = page.cursor
        self.events += page.events
        plan = stored.plan or Plan()
        calls = (*plan.calls, *(stored.ending.calls if stored.ending else ()))
        operations = [command.operation for command, _ in commands]
        return Observed(reply, unnarrated, plan, page.events, operations, calls)
