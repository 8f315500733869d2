"""The checker finds nothing in a sound run, and finds each fault that is planted in one."""

from dataclasses import dataclass

import pytest

from benchmarks.chaos_app import ACCOUNT, Till, app, tills
from benchmarks.chaos_check import Request, check, read_stored
from turnledger import Act, Completed, OutboxDispatcher, Reply


@dataclass
class Run:
    log: list
    ledger: list

    async def send(self, message):
        self.ledger.append(message.payload["tag"])
        return Completed({"tag": message.payload["tag"]})


@pytest.fixture
async def run(run_app):
    client = await run_app(app)
    await client.create_case(tills, "0", Till(), account=ACCOUNT, owner="shop")
    chat = await client.conversation(account=ACCOUNT, user="ada")
    deposited = await chat.send(acts=[Act("till.deposit", "0", {"tag": "#1.", "cents": 9})])
    asked = await chat.send(acts=[Act("till.pay", "0", {"tag": "#2.", "cents": 4, "provider": "bank"})])
    clicked = await chat.click(asked.card, "confirm")
    run = Run([Request("#1.", [deposited]), Request("#2.", [asked]), Request("#2.", [clicked])], [])
    await OutboxDispatcher(client, {"bank": run}).run_once()
    return run


def found(run, url):
    return {kind for kind, findings in check(run.log, read_stored(url), run.ledger).items() if findings}


def test_a_sound_run_has_no_findings(run, database_url):
    assert (found(run, database_url), run.ledger) == (set(), ["#2."])


@pytest.mark.parametrize(
    ("kind", "statement"),
    [
        ("lost", "DELETE FROM turnledger.turns WHERE seq = 2"),
        ("lost", """UPDATE till_snapshots SET state = '{"cents": 9}'"""),
        (
            "duplicated",
            "INSERT INTO turnledger.events (originator_id, originator_version, topic, state)"
            " SELECT originator_id, 99, topic, state FROM turnledger.events WHERE topic = 'till.credited'",
        ),
        (
            "false_receipts",
            "ALTER TABLE turnledger.events DISABLE TRIGGER append_only;"
            " DELETE FROM turnledger.events WHERE topic = 'till.credited'",
        ),
        ("stuck", "UPDATE turnledger.outbox SET status = 'outcome_unknown'"),
        ("stuck", "UPDATE turnledger.turns SET finished_at = NULL WHERE seq = 1"),
    ],
)
def test_a_fault_planted_in_the_database_is_found(run, database_url, sql, kind, statement):
    sql(statement)
    assert kind in found(run, database_url)


def deny_the_deposit(run):
    run.log[0].replies[0] = Reply(turn_id=run.log[0].replies[0].turn_id, blocks=())


@pytest.mark.parametrize(
    ("kind", "plant"),
    [
        ("duplicated", lambda run: run.ledger.append("#2.")),
        ("duplicated", lambda run: run.ledger.append("#never confirmed.")),
        ("false_receipts", lambda run: run.ledger.clear()),
        ("false_receipts", deny_the_deposit),
        ("stuck", lambda run: run.log.append(Request("#3."))),
    ],
)
def test_a_fault_planted_in_the_ledger_or_the_clients_log_is_found(run, database_url, kind, plant):
    plant(run)
    assert kind in found(run, database_url)
