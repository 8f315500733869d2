"""What the crash tests share."""

import asyncio
import os
import signal
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.recovery import abandon
from tests.shop import app, customer, noting
from turnledger import Unavailable

ROOT = Path(__file__).parents[2]
DEADLINE = 90


async def until(condition):
    async with asyncio.timeout(DEADLINE):
        while not (found := condition()):
            await asyncio.sleep(0.05)
    return found


async def answered(send):
    """Sends again after `unavailable`, as a caller may."""
    async with asyncio.timeout(DEADLINE):
        while True:
            try:
                return await send()
            except Unavailable:
                await asyncio.sleep(0.1)


def events(sql, topic="order.noted"):
    return sql("SELECT count(*) FROM turnledger.events WHERE topic = %s", topic)[0][0]


def unfinished(sql):
    return sql("SELECT count(*) FROM turnledger.turns WHERE finished_at IS NULL")[0][0]


def texts(reply):
    return [receipt.text for receipt in reply.receipts]


async def abandon_turns(url, count):
    """One in each of `count` conversations, of the users "0", "1" and so on."""

    async def turn(client, name):
        await (await customer(client, name, user=name)).send(acts=noting("left", name))

    await asyncio.wait_for(abandon(app, url, count, turn), DEADLINE)


@asynccontextmanager
async def process(module, *arguments):
    child = await asyncio.create_subprocess_exec(
        sys.executable,
        *("-m", module, *map(str, arguments)),
        cwd=ROOT,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        yield child
    finally:
        if child.returncode is None:
            child.kill()
        await child.wait()


def crash_postgres(data_dir):
    """Every server process ends at once, with no checkpoint. The folder's keeper starts it again."""
    os.kill(int(next(data_dir.rglob("postmaster.pid")).read_text().split()[0]), signal.SIGQUIT)
