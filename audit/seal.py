"""A digest of the journal up to a position, to keep where the database's owner cannot reach it.

It covers each event's position, place and envelope, and its command's header: who ran what, under which
policy and on whose authority. An envelope holds its body's digest, which `verify` checks, so the seal
binds every payload and still holds once one is erased.
"""

import re
from hashlib import sha256
from urllib.parse import quote, unquote

import orjson

from turnledger.audit.log import log_batches
from turnledger.audit.reports import Progress
from turnledger.domain.errors import InvalidInput
from turnledger.domain.values import Value
from turnledger.journal.history import History
from turnledger.journal.queries import uuid_array

_TEXT = re.compile(r"seal1:(\d{1,18}):(\d{1,18}):([0-9a-f]{64})(?::([\w.~%-]+))?", re.ASCII | re.IGNORECASE)
_COMMAND = re.compile(rb'"command":"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"')


class Seal(Value):
    """`str(seal)` is the one line to keep."""

    position: int
    events: int
    digest: str
    account: str | None = None

    def __str__(self) -> str:
        scope = "" if self.account is None else f":{quote(self.account, safe='')}"
        return f"seal1:{self.position}:{self.events}:{self.digest}{scope}"

    @classmethod
    def parse(cls, text: str) -> "Seal":
        if not (found := _TEXT.fullmatch(text.strip("\ufeff \t\r\n"))):
            raise InvalidInput("That is not a seal. Give the whole line that turnledger audit seal printed.")
        position, events, digest, account = found.groups()
        return cls(
            position=int(position),
            events=int(events),
            digest=digest.lower(),
            account=account and unquote(account),
        )


def make_seal(history: History, account: str | None, position: int, progress: Progress | None) -> Seal:
    running, count = sha256(orjson.dumps(["seal1", account, position])), 0
    for batch in log_batches(history, account, position):
        envelopes = [(row[4] or b"").partition(b"\n")[0] for row in batch]
        commands = [found[1].decode() if (found := _COMMAND.search(one)) else "" for one in envelopes]
        headers = dict(history.rows("audit_headers", ids=uuid_array(filter(None, commands))))
        for row, envelope, command in zip(batch, envelopes, commands, strict=True):
            running.update(b"%s\n%s\n" % (orjson.dumps((*row[:4], headers.get(command))), envelope))
        count += len(batch)
        if progress:
            progress("sealed events", count)
    return Seal(position=position, events=count, digest=running.hexdigest(), account=account)


def seal_fault(history: History, seal: Seal, progress: Progress | None) -> str | None:
    now = make_seal(history, seal.account, seal.position, progress)
    if now.events != seal.events:
        return f"Up to position {seal.position} there are {now.events:,} events; {seal.events:,} were sealed."
    if now.digest != seal.digest:
        return f"An event up to position {seal.position}, or its command, was edited, replaced or moved."
    return None
