"""An application that copies what it is told into every place that the journal has."""

import asyncio
import base64
import subprocess
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import BaseModel

from turnledger import Act, App, Attachment, Event, Facts, Further, Risk, Row, Send, Workflow
from turnledger.domain.scene import Narration
from turnledger.journal.embedded_server import postgres_bin

LOW = Risk.REVERSIBLE_LOW_RISK
MARKER = "ZqMarkerXv"


class Chart(BaseModel):
    name: str
    notes: list[str] = []


class Noted(Event, name="noted"):
    text: str

    def receipt(self):
        return f"Noted: {self.text}"

    def artifact(self):
        return Attachment(name=self.text, uri="file:note")


charts = Workflow("chart", Chart, label=lambda chart: chart.name)


async def look_up(chart):
    return f"results of {chart.name}"


@charts.operation(creates=True, risk=LOW)
def open_chart(name: str, note: str) -> tuple[Chart, Noted]:
    return Chart(name=name), Noted(text=note)


@charts.operation(risk=LOW, says=["note {text} on {case}"])
def note(chart: Chart, text: str) -> Noted:
    chart.notes.append(text)
    return Noted(text=text)


@charts.operation(risk=LOW)
def prescribe(chart: Chart, drug: str, dose: int) -> Noted:
    return Noted(text=f"{drug} {dose}")


@charts.operation(risk=LOW)
def link(chart: Chart, to: str, other: Annotated[Chart, Further(charts, "to")]) -> list[Noted]:
    return [Noted(text="linked"), Noted(text=f"linked to {other.name}").on(other)]


@charts.operation()
def refer(chart: Chart, results: Annotated[str, Facts(look_up)], why: str) -> tuple[Noted, Send]:
    chart.notes.append(results)
    return Noted(text=why), Send("lab", {"why": why, "results": results})


@charts.query(says=["list the notes of {case}"])
def notes(chart: Chart) -> list[Row]:
    return [Row(text, {"text": text}) for text in chart.notes]


@dataclass
class Echo:
    """Repeats the message, as a model might. While `hold` is set, a turn waits here with what it has read."""

    hold: asyncio.Event | None = None
    holding: asyncio.Event = field(default_factory=asyncio.Event)

    async def narrate(self, scene, outcome):
        if hold := self.hold:
            self.holding.set()
            await hold.wait()
        return Narration(transition=f"You said: {scene.turn.input.text}")


app = App(charts, narrator=Echo())


async def patient(client, user, *cases, account="clinic", word=MARKER):
    for case in cases:
        await client.create_case(charts, case, Chart(name=f"{word} Lee"), account=account, owner=user)
    return await client.conversation(account=account, user=user, key="web")


async def visit(chat, case, word=MARKER):
    """Leaves the word in a message, arguments, facts, cards, events, a send, replies, offers and memory."""
    noted = await chat.send(f"note {word} on {case}", key=f"note-{case}")
    asked = await chat.send(acts=[Act("chart.refer", case, {"why": word})])
    assert noted.receipts and (await chat.click(asked.card, "confirm")).receipts
    assert word in (await chat.send(f"list the notes of {case}")).as_text()
    assert (await chat.send(acts=[Act("chart.prescribe", case, {"drug": word})])).ask.argument == "dose"
    assert (await chat.send(acts=[Act("chart.refer", case, {"why": f"{word} again"})])).card
    return noted


def settle(sql):
    """As the dispatcher and a webhook would leave them."""
    sql("UPDATE turnledger.outbox SET status = 'failed', reason = payload ->> 'why'")
    sql(
        """INSERT INTO turnledger.inbox
               (id, stream, once, account, source, workflow, case_id, operation, status, arguments, reason)
           SELECT md5(s.id::text)::uuid, c.stream, false, s.account, 'lab', s.workflow, case_id, 'answer',
               'refused', payload, reason
           FROM turnledger.outbox s JOIN turnledger.cases c ON (c.account, c.id) = (s.account, s.case_id)
           ON CONFLICT DO NOTHING"""
    )


def dump(url):
    command = [postgres_bin("pg_dump"), "--data-only", url]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def traces(url, word=MARKER):
    """The dump's lines that hold the word: as text in any case, in hex, or in base64 at any offset."""
    spellings = {word, word.lower(), word.upper()}
    needles = {word.lower(), *(spelling.encode().hex() for spelling in spellings)}
    needles |= {base64.b64encode(word[skip:].encode())[:8].decode().lower() for skip in range(3)}
    return [line for line in dump(url).splitlines() if any(needle in line.lower() for needle in needles)]
