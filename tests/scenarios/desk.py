"""A seeded example with one conversation, and what its journal holds."""

from dataclasses import dataclass

from turnledger import Chat, Client
from turnledger.testing import ScriptedInterpreter

ACCOUNT, USER = "acme", "ada"


@dataclass
class Desk:
    client: Client
    chat: Chat
    sql: object

    async def case(self, workflow, case_id, account=ACCOUNT):
        return await self.client.load_case(workflow, case_id, account=account)

    def journal(self):
        """The status of each command that a turn journaled."""
        return [
            status for (status,) in self.sql("SELECT status FROM turnledger.commands WHERE turn_id NOTNULL")
        ]

    def events(self):
        """How many events there are besides each case's first."""
        [(count,)] = self.sql(
            "SELECT (SELECT count(*) FROM turnledger.events) - (SELECT count(*) FROM turnledger.cases)"
        )
        return count

    def outbox(self):
        return self.sql("SELECT destination, status, payload FROM turnledger.outbox")

    def card_status(self, card):
        [(status,)] = self.sql("SELECT status FROM turnledger.cards WHERE id = %s", card.id)
        return status


async def open_desk(run_app, sql, example, script=None, *, app=None, **options):
    if script:
        options["interpreter"] = ScriptedInterpreter(script)
    client = await run_app((app or example.app).but(**options))
    await example.seed(client, ACCOUNT, USER)
    return Desk(client, await client.conversation(account=ACCOUNT, user=USER), sql)


def codes(reply):
    return [notice.code for notice in reply.notices]


def happened(reply):
    return [receipt.event for receipt in reply.receipts]
