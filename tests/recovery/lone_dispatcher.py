"""A host and a dispatcher in a process of their own, making one pass."""

import asyncio
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.shop import app
from turnledger import Completed, OutboxDispatcher
from turnledger.testing.faults import Faults
from turnledger.testing.in_process import run_in_process


@dataclass
class Warehouse:
    """Writes down each key that it gets."""

    ledger: Path
    deduplicates: bool

    async def send(self, message):
        with self.ledger.open("a") as ledger:
            print(message.key, file=ledger)
        return Completed()


async def main(url, traps, ledger, deduplicates):
    async with run_in_process(app.but(faults=Faults(traps)), url, lease_seconds=1) as client:
        senders = {"warehouse": Warehouse(Path(ledger), deduplicates == "True")}
        await OutboxDispatcher(client, senders, lease_seconds=1).run_once()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
