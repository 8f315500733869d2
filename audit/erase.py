"""Erases a user, a conversation or a case, or redacts one event. Ids, types, positions and times stay."""

import asyncio
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Literal

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from turnledger.audit import erase_scope
from turnledger.audit.erase_scope import Kind, Scope
from turnledger.audit.erase_turns import Target, turns_about, without_target
from turnledger.audit.reports import Progress
from turnledger.audit.timeline import case_key
from turnledger.domain.app import App
from turnledger.domain.blocks import Block, Reply, notice
from turnledger.domain.errors import Conflict, InvalidInput
from turnledger.domain.plan import Ending
from turnledger.domain.receipts import receipt_blocks
from turnledger.domain.turns import Limits
from turnledger.domain.values import CaseKey, Value, stream_id
from turnledger.domain.workflow import Workflow
from turnledger.journal.erasure import Records, TurnRow, open_records

COUNTED = ("conversations", "cases", "turns", "cards", "commands", "events", "sends", "deliveries")


class Unsettled(Value):
    """A send whose outcome is still open, or an answer that is not applied yet."""

    kind: Literal["send", "delivery"]
    id: str
    system: str
    status: str

    def __str__(self) -> str:
        return f"{self.kind} {self.id} ({self.system}, {self.status})"


class Erasure(Value):
    """What an erasure emptied, or in a preview would empty. It holds no erased content."""

    kind: Kind
    subject: str
    preview: bool
    counts: dict[str, int]
    cases: tuple[CaseKey, ...]
    kept: tuple[CaseKey, ...]
    """Cases whose state stays, because it is in a table of the application's with no `erase` hook."""
    unsettled: tuple[Unsettled, ...]
    """While there are any, nothing can be erased."""
    erased_at: datetime | None = None
    authority: str | None = None


async def erase(
    database_url: str,
    *,
    account: str,
    authority: str,
    user: str | None = None,
    conversation: str | None = None,
    case: tuple[str, str] | None = None,
    app: App | None = None,
    preview: bool = False,
    progress: Progress | None = None,
) -> Erasure:
    """Give one of `user`, `conversation` and `case`, and the `app` if it keeps state in its own tables."""
    if [user, conversation, case].count(None) != 2:
        raise InvalidInput("Name exactly one user, conversation or case to erase.")
    key = None if case is None else case_key(case, app.limits if app else Limits())

    def find(records: Records) -> Scope:
        if key:
            return erase_scope.of_case(records, app, account, key)
        if user is not None:
            return erase_scope.of_user(records, app, account, user)
        return erase_scope.of_conversation(records, conversation or "")

    ids = [one for one in (user, conversation) if one is not None]
    return await asyncio.to_thread(_run, database_url, account, authority, ids, find, app, preview, progress)


async def redact(
    database_url: str,
    event: str,
    *,
    account: str,
    authority: str,
    app: App | None = None,
    preview: bool = False,
) -> Erasure:
    """Removes one event's payload and state change, and the words of the receipts that cite it."""

    def find(records: Records) -> Scope:
        return erase_scope.of_event(records, event)

    return await asyncio.to_thread(_run, database_url, account, authority, [event], find, app, preview)


class _NoState(BaseModel):
    pass


def _run(
    url: str,
    account: str,
    authority: str,
    ids: list[str],
    find: Callable[[Records], Scope],
    app: App | None,
    preview: bool,
    progress: Progress | None = None,
) -> Erasure:
    limits = app.limits if app else Limits()
    limits.check_id("account", account)
    limits.check_id("authority", authority.strip() if isinstance(authority, str) else authority)
    for one in ids:
        limits.check_id("id", one)
    with open_records(url, account, app.workflows if app else {}, read_only=preview) as records:
        wording = app or App(Workflow("none", _NoState))
        eraser = partial(_Eraser, records, wording, account, authority, progress)
        scope = find(records)
        done = eraser(scope, write=not preview).run()
        if preview or scope.kind != "user" or (late := find(records)).cases <= scope.cases:
            return done
        # A turn created a case after the user's were listed, and before their conversations closed.
        more = eraser(late, write=True).run()
        return more.but(
            counts={name: done.counts[name] + more.counts[name] for name in COUNTED},
            cases=tuple(sorted({*done.cases, *more.cases})),
        )


class _Eraser:
    def __init__(
        self,
        records: Records,
        app: App,
        account: str,
        authority: str,
        progress: Progress | None,
        scope: Scope,
        *,
        write: bool,
    ) -> None:
        self._records, self._app, self._authority = records, app, authority
        self._scope, self._write, self._progress = scope, write, progress
        self._streams = [stream_id(account, case) for case in scope.cases]
        self._target = Target(
            lambda locale: app.say(locale)("redacted"), scope.cases, fresh=bool(scope.fresh)
        )
        self._fenced: set[str] = set()
        self._unsettled: list[Unsettled] = []
        self._kept: list[CaseKey] = []

    def run(self) -> Erasure:
        records, scope = self._records, self._scope
        self._find_copies(since=None)
        counts = records.transact(lambda: self._sweep(first=True))
        if self._write:
            # A turn that arrived meanwhile may have read the data just before it went. None can any more.
            records.transact(lambda: records.run("erasure_barrier"))
            self._find_copies(since=records.started)
            counts += records.transact(lambda: self._sweep(first=False))
        record = records.run("erasure_record", kind=scope.kind, subject=scope.subject) or [(None, None)]
        return Erasure(
            kind=scope.kind,
            subject=scope.subject,
            preview=not self._write,
            counts={name: counts[name] for name in COUNTED},
            cases=tuple(sorted(scope.cases)),
            kept=tuple(self._kept),
            unsettled=tuple(self._unsettled),
            erased_at=record[0][0],
            authority=record[0][1],
        )

    def _find_copies(self, since: datetime | None) -> None:
        scope = self._scope
        scope.touched |= scope.conversations | scope.of_owners
        # An id as JSON writes it, up to its first quote if it has one.
        if needles := {to_json(case.id).decode().split('"')[1] for case in scope.cases}:
            scope.touched |= self._records.ids(
                "erasure_mentions", needles=needles, known=scope.touched, since=since
            )

    def _sweep(self, *, first: bool) -> Counter[str]:
        """One transaction. It locks turns, then cases, then snapshots, as a commit does."""
        records, scope, target, streams = self._records, self._scope, self._target, self._streams
        running: set[str] = set()
        if self._write:
            running = records.ids(
                "erasure_lock_turns", everyone=scope.open_to_all, conversations=scope.touched
            )
            records.run("lock_cases", streams=streams)
        keys = [to_json(case).decode() for case in scope.cases]
        whole = {"conversations": scope.conversations}
        target.commands = (
            records.ids("erasure_commands", keys=keys, **whole) if scope.kind != "event" else set()
        )
        sends = self._sends()
        positions = self._events()
        [(commands, conversations)] = records.run("erasure_held", commands=target.commands, **whole)
        counts = Counter(commands=commands, conversations=conversations, events=len(positions))
        counts.update("sends" if kind == "send" else "deliveries" for kind in sends.values())
        counts["cases"] = len(scope.fresh) if first else 0
        for done, conversation in enumerate(sorted(scope.touched), 1):
            counts += self._conversation(conversation)
            if self._progress:
                self._progress("conversations", done)
        self._kept = [c for c in sorted(scope.cases) if not records.erase_snapshot(c, write=self._write)]
        if self._write:
            # A turn that names nothing erased may still have read it. It starts again, on what is left.
            records.run("erasure_fence", ids=running - (set() if first else self._fenced))
            self._fenced = running
            records.run("erase_rows", commands=target.commands, sends=sends, streams=streams, **whole)
            for statement in ("record_redactions", "forget_states", "redact_events"):
                records.run(statement, positions=positions, authority=self._authority)
            record = {"kind": scope.kind, "subject": scope.subject, "authority": self._authority}
            records.run("record_erasure", streams=streams, changed=first and any(counts.values()), **record)
        return counts

    def _sends(self) -> dict[str, str]:
        """The kind of each send and delivery that still has a payload, by its id."""
        rows = self._records.run(
            "erasure_sends",
            commands=self._target.commands,
            conversations=self._scope.conversations,
            streams=self._streams,
        )
        self._unsettled = [
            Unsettled(kind=kind, id=id, system=system, status=status)
            for kind, id, system, status, _, is_open in rows
            if is_open
        ]
        if self._unsettled and self._write:
            # Without its payload it could not be sent or looked up, and its answer would bring data back.
            named = "; ".join(map(str, self._unsettled))
            raise Conflict(f"Settle these first, then erase again: {named}.", code="unsettled_sends")
        return {id: kind for kind, id, _, _, held, _ in rows if held}

    def _events(self) -> list[int]:
        """Notes the events whose receipts must read as redacted, and gives those that still have a body."""
        scope, one = self._scope, self._scope.kind == "event"
        commands = self._records.ids("erasure_commands_of_turns", conversations=scope.conversations)
        commands |= {scope.subject.partition(".")[0]} if one else set()
        rows = self._records.run("erasure_events", streams=self._streams, commands=commands)
        rows = [row for row in rows if not one or row[0] == scope.subject]
        self._target.events = {id for id, _, _ in rows}
        return [position for _, position, has_body in rows if has_body]

    def _conversation(self, conversation: str) -> Counter[str]:
        records, scope, target, changed = self._records, self._scope, self._target, 0
        with records.conversation(conversation) as (turns, cards):
            if conversation in scope.conversations:
                about = None
                target.cards.update(card.id for card in cards())
            else:
                about = turns_about(target, turns(), cards())
            owners = conversation in scope.of_owners
            for old, new in without_target(target, conversation, turns(), about, owners=owners):
                changed += 1
                if self._write:
                    records.run("erase_turn", **(new if old.finished else self._finish(old, new))._asdict())
            gone = [card.id for card in cards() if card.id in target.cards]
        if self._write and gone:
            records.run("erase_cards", ids=gone)
        return Counter(turns=changed, cards=len(gone))

    def _finish(self, old: TurnRow, new: TurnRow) -> TurnRow:
        """Ends a turn that has lost what it would carry on from. A commit still gets its receipts."""
        say = self._app.say(from_json(old.input or "{}").get("locale"))
        events = self._records.events(old.commands) if old.phase == "committed" else []
        blocks: list[Block] = [] if events else [notice("redacted", say("redacted"))]
        for event in events:
            shown = event.but(payload=None) if event.id in self._target.events else event
            blocks += receipt_blocks(self._app, say, shown, plain=True)
        reply = Reply(turn_id=old.id, blocks=tuple(blocks))
        ending = Ending(events=tuple(event.id for event in events), failure=None if events else "turn_failed")
        self._records.finish(old, reply, ending)
        return new._replace(reply=reply.stored(), ending=ending.stored())
