"""The durable turn: a 120-byte message, one field of a 1 KB case, one event, and a 300-byte reply."""

import asyncio
import base64
import os
from dataclasses import dataclass

from pydantic import BaseModel

from turnledger import Act, App, Chat, Client, Event, Reply, Risk, Understanding, Workflow
from turnledger.domain.scene import Narration, Outcome, Scene

ACCOUNT = "bench"


def noise(size: int) -> str:
    return base64.b64encode(os.urandom(size))[:size].decode()


class Record(BaseModel):
    note: str
    fields: dict[str, str]


class Noted(Event, name="noted"):
    note: str

    def receipt(self) -> str:
        return "The note is saved."


records = Workflow("record", Record)


@records.operation(risk=Risk.REVERSIBLE_LOW_RISK)
def note(record: Record, note: str) -> Noted:
    """Change the note."""
    record.note = note
    return Noted(note=note)


@dataclass(frozen=True)
class StandInModel:
    """Reads the message and writes the reply, each after `seconds`."""

    seconds: float = 0

    async def understand(self, scene: Scene, /) -> Understanding:
        if self.seconds:
            await asyncio.sleep(self.seconds)
        return Understanding(acts=(Act("record.note", arguments={"note": scene.turn.input.text[:24]}),))

    async def narrate(self, scene: Scene, outcome: Outcome, /) -> Narration:
        if self.seconds:
            await asyncio.sleep(self.seconds)
        return Narration(transition=noise(300))


app = App(records, interpreter=StandInModel(), narrator=StandInModel())


def new_record(fields: int = 10) -> Record:
    return Record(note=noise(24), fields={f"field{n}": noise(86) for n in range(fields)})


async def open_chat(client: Client, name: str) -> Chat:
    """A user with one conversation and one case, both of this name."""
    await client.create_case(records, name, new_record(), account=ACCOUNT, owner=name)
    return await client.conversation(account=ACCOUNT, user=name, key=name)


async def take_turn(chat: Chat) -> Reply:
    reply = await chat.send(noise(120), origin=("record", chat.caller.user))
    if len(reply.receipts) != 1 or len(reply.blocks[0].text) != 300:
        raise AssertionError(f"The turn did not commit: {reply.as_text()}")
    return reply
