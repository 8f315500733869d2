"""A host in a process of its own, with no supervisor. It takes one turn, and prints the reply."""

import asyncio
import logging
import sys

from tests.recovery.rig import answered
from tests.shop import app, customer, noting
from turnledger.testing.faults import Faults
from turnledger.testing.in_process import run_in_process


async def main(url, traps):
    logging.basicConfig(level=logging.INFO)
    async with run_in_process(app.but(faults=Faults(traps)), url, lease_seconds=1) as client:
        chat = await customer(client)
        print((await answered(lambda: chat.send(acts=noting("once"), key="k"))).model_dump_json())


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
