"""Hosts in this process, with no Ray: the same actors, channels and journal, for tests."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from turnledger.actors.channel import Exchange
from turnledger.actors.host import Host
from turnledger.actors.placement import Router
from turnledger.actors.settings import Settings
from turnledger.domain.app import App


@asynccontextmanager
async def local_hosts(app: App, settings: Settings) -> AsyncIterator[Router]:
    hosts: list[Host] = []

    def reach(index: int) -> Exchange:
        return lambda channel, requests: hosts[index].exchange(channel, requests)

    hosts += [Host(app, settings, index, reach) for index in range(settings.hosts)]
    router = Router(settings.hosts, reach, resend_seconds=settings.resend_seconds)
    try:
        await asyncio.gather(*(host.start() for host in hosts))
        yield router
    finally:
        router.close()
        await asyncio.gather(*(host.stop() for host in hosts))
