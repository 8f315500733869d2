"""Decides recorded turns again with today's code, with no model and no write, and lists what differs."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from pydantic_core import from_json, to_json, to_jsonable_python

from turnledger.audit.explain import send_records, stored_cards, understanding_of
from turnledger.audit.past_world import NotRerun, PastWorld, Reason, RespelledScene, up_to_date
from turnledger.audit.reports import Progress, Tally, counted
from turnledger.audit.revisions import MALFORMED, Revisions, read_event
from turnledger.audit.timeline import command_records
from turnledger.domain.app import App
from turnledger.domain.cards import StoredCard
from turnledger.domain.commands import Command, Effect, run
from turnledger.domain.errors import Defect, Refused
from turnledger.domain.events import RecordedEvent
from turnledger.domain.plan import Plan
from turnledger.domain.receipts import load_event, receipt_blocks
from turnledger.domain.reduce import reduce
from turnledger.domain.scene import Scene
from turnledger.domain.turns import Turn
from turnledger.domain.values import CaseKey, Value, stream_id
from turnledger.journal.history import History
from turnledger.journal.queries import uuid_array
from turnledger.journal.reader import StoredTurn

Part = Literal["results", "commands", "cards", "reply", "receipts", "events", "state", "sends", "error"]
Compared = tuple[Part, Any, Any]


class Difference(Value):
    """`path` leads into the part. A side that has nothing there is None."""

    account: str
    conversation: str
    turn: str
    part: Part
    path: tuple[str | int, ...]
    recorded: Any
    rerun: Any


class Rerun(Value):
    """`turns` were decided again. `differences` holds the first 1,000 of `difference_count`."""

    turns: int
    differing_turns: int
    difference_count: int
    differences: tuple[Difference, ...]
    not_rerun: dict[Reason, int]


def rerun(
    history: History,
    app: App,
    account: str | None,
    *,
    conversation: str | None,
    case: CaseKey | None,
    since: datetime | None,
    progress: Progress | None,
    each: Callable[[Difference], None] | None,
) -> Rerun:
    found, skipped, turns, differing = Tally(each), Counter[Reason](), 0, 0
    judge = _Judge(history, app)
    mentions = to_json(case).decode() if case else None
    rows = history.scan(
        "audit_finished_turns", account=account, conversation=conversation, since=since, case=mentions
    )
    with asyncio.Runner() as runner:
        for turn, owner in counted(rows, "turns", progress, every=100):
            try:
                differences = runner.run(judge.differences(judge.load(owner, turn)))
            except NotRerun as skip:
                skipped[skip.reason] += 1
                continue
            for difference in differences:
                found.add(difference)
            turns += 1
            differing += bool(differences)
    return Rerun(
        turns=turns,
        differing_turns=differing,
        difference_count=found.count,
        differences=tuple(found.kept),
        not_rerun=dict(skipped),
    )


def _listed(turn: Turn, compared: Sequence[Compared]) -> list[Difference]:
    where = {"account": turn.caller.account, "conversation": turn.conversation, "turn": turn.id}
    return [
        Difference(**where, part=part, path=path, recorded=old, rerun=new)
        for part, then, now in compared
        for path, old, new in _differences(to_jsonable_python(then), to_jsonable_python(now))
    ]


def _differences(then: Any, now: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[Any, Any, Any]]:
    if then == now:
        return
    if isinstance(then, list) and isinstance(now, list):
        then, now = dict(enumerate(then)), dict(enumerate(now))
    if not (isinstance(then, dict) and isinstance(now, dict)):
        yield path, then, now
        return
    for key in then | now:
        if key in then and key in now:
            yield from _differences(then[key], now[key], (*path, key))
        else:
            yield (*path, key), then.get(key), now.get(key)


def _decided(plan: Plan) -> dict[Part, Any]:
    return {
        "results": plan.results,
        "cards": {"raised": plan.cards, "answered": plan.click, "closed": plan.closes},
        "reply": plan.model_dump(mode="json", include={"notices", "answers", "ask", "pending", "repeats"}),
    }


class _Judge:
    def __init__(self, history: History, app: App) -> None:
        self._history = history
        self._app = app
        self._revisions = Revisions(history)

    def load(self, account: str, turn: str) -> StoredTurn:
        try:
            return self._history.turn(account, turn)
        except MALFORMED:
            raise NotRerun("damaged") from None

    async def differences(self, stored: StoredTurn) -> list[Difference]:
        plan, turn, account = stored.plan, stored.turn, stored.turn.caller.account
        if plan is None or stored.erased:
            raise NotRerun("erased")
        understanding = understanding_of(stored, plan)
        if understanding is None or (stored.phase == "failed" and not (plan.results or plan.writes)):
            raise NotRerun("never_decided")
        records = command_records(self._history, plan.commands).values()
        if any(record.arguments is None for record in records):
            raise NotRerun("erased")
        # A command that failed may have been admitted again by a later turn, which rewrote its row.
        own = [record for record in records if record.turn == turn.id]
        committed = [record.id for record in own if record.status == "committed"]
        world, cards = PastWorld(self._history, self._revisions, self._app, account), self._cards(plan)

        rows = self._history.rows("audit_events_of_commands", ids=uuid_array([*plan.repeats, *committed]))
        events = [read_event(*row) for row in rows]

        async def decide() -> list[Difference]:
            kind = RespelledScene if world.respelled else Scene
            scene = kind(self._app, turn, world, stored.memory, cards, replay=plan.seen)
            again, commands = await reduce(scene, understanding)
            then, now = _decided(plan), _decided(again)
            compared: list[Compared] = [(part, then[part], now[part]) for part in then]
            if len(own) == len(plan.commands):
                admitted = self._history.commands(account, plan.commands) if own else []
                compared.append(("commands", [command for command, _ in admitted], commands))
            if committed:
                compared += self._effects(scene, committed, commands, events)
            return _listed(turn, [*compared, self._receipts(scene, stored, events)])

        try:
            for binding in plan.seen.cases:
                world.restore(binding, committed)
            found = await decide()
            # A card's preview would list a field that the model has gained since, as if the act had set it.
            return min(found, await decide(), key=len) if found and world.fill_defaults() else found
        except (Defect, Refused, *MALFORMED) as error:
            return _listed(turn, [("error", None, f"{type(error).__name__}: {error}")])

    def _cards(self, plan: Plan) -> list[StoredCard]:
        found = stored_cards(self._history, [seen.card for seen in plan.seen.cards])
        if any(seen.card not in found or found[seen.card][0].body is None for seen in plan.seen.cards):
            raise NotRerun("erased")
        return [
            found[seen.card][0].but(status=seen.status, option=seen.option, reason=seen.reason)
            for seen in plan.seen.cards
        ]

    def _receipts(self, scene: Scene, stored: StoredTurn, events: Sequence[RecordedEvent]) -> Compared:
        """A turn that gave up worded its receipts plainly, which is no difference."""
        shown = {r.id: r.text for r in (stored.reply.receipts if stored.reply else ())}
        worded = dict(shown)
        for event in events:
            if event.payload is not None and (id := f"r{event.id}") in shown:
                own, plain = (receipt_blocks(self._app, scene.say, event, plain=p)[0] for p in (False, True))
                worded[id] = plain.text if plain.text == shown[id] else own.text
        return "receipts", shown, worded

    def _effects(
        self,
        scene: Scene,
        committed: Sequence[str],
        commands: Sequence[Command],
        cited: Sequence[RecordedEvent],
    ) -> list[Compared]:
        account, whole = scene.turn.caller.account, Effect()
        states = {case: snapshot.data for case, snapshot in scene.snapshots.items()}
        for command in commands:
            effect = run(self._app, account, command, states | whole.states)
            whole.states |= effect.states
            whole.events += effect.events
            whole.sends += effect.sends
        events = [event for event in cited if event.command in committed]
        sends = [send for command in committed for send in send_records(self._history, command)]
        if any(event.payload is None for event in events):
            raise NotRerun("erased")
        written = {event.case: event.revision for event in events}
        then = {case: self._left(account, case, revision) for case, revision in written.items()}
        now = {case: states.get(case) for case in written} | whole.states
        compared: list[Compared] = [
            (
                "events",
                [{"case": e.case, "name": e.name, "payload": self._payload(e)} for e in events],
                [
                    {"case": e.case, "name": e.event.event_name, "payload": from_json(e.payload)}
                    for e in whole.events
                ],
            ),
            *(self._states(case, then.get(case, states.get(case)), data) for case, data in now.items()),
        ]
        if all(send.payload is not None for send in sends):
            sent = [{"to": send.destination, "payload": send.payload} for send in sends]
            compared.append(
                ("sends", sent, [{"to": s.destination, "payload": from_json(s.payload)} for s in whole.sends])
            )
        return compared

    def _left(self, account: str, case: CaseKey, number: int) -> bytes:
        revision = self._revisions.get(stream_id(account, case), number)
        if revision is None or revision.after is None:
            raise NotRerun((revision and revision.gap) or "damaged")
        workflow = self._app.workflows.get(case.workflow)
        return up_to_date(workflow, revision.versions[1], revision.after) if workflow else revision.after

    def _states(self, case: CaseKey, then: bytes | None, now: bytes | None) -> Compared:
        """Compared as today's model, so that a new default, or 5.00 for 5, is no difference."""
        if then and now and then != now and (workflow := self._app.workflows.get(case.workflow)):
            with suppress(ValueError):
                state = workflow.codec.parse(then)
                then = now if state == workflow.codec.parse(now) else workflow.codec.dump(state)
        name = "/".join(case)
        return "state", {name: from_json(then or b"null")}, {name: from_json(now or b"null")}

    def _payload(self, event: RecordedEvent) -> Any:
        try:
            today = load_event(self._app, event)
        except Defect:
            return event.payload
        return from_json(self._app.events[event.case.workflow, event.name][1].dump(today))
