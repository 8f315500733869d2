"""Durable turns with 1 ms added each way to PostgreSQL, for 1, 2 and 4 hosts."""

import asyncio
import json
import multiprocessing
import socket
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from benchmarks import meters
from benchmarks.proxy import open_server
from benchmarks.turns import arguments, measure

DELAY_SECONDS = 0.001


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await reader.read(1 << 20):
            loop.call_later(DELAY_SECONDS, writer.write, data)
    loop.call_later(DELAY_SECONDS, writer.close)


def relay(listener: socket.socket, server: dict[str, Any]) -> None:
    async def link(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from_server, to_server = await open_server(server)
        await asyncio.gather(_carry(reader, to_server), _carry(from_server, writer))

    async def serve() -> None:
        await (await asyncio.start_unix_server(link, sock=listener)).serve_forever()

    asyncio.run(serve())


def main() -> None:
    parser = arguments()
    parser.set_defaults(conversations=64, seconds=5)
    args = parser.parse_args()
    # In a private folder, since a port would open a trusting server to every local user.
    with (
        meters.server(args.dsn) as url,
        TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(f"{folder}/.s.PGSQL.5432")
        listener.listen()
        process = multiprocessing.get_context("spawn").Process(
            target=relay, args=(listener, conninfo_to_dict(url))
        )
        process.start()
        try:
            args.dsn = make_conninfo(url, host=folder, port=5432)
            for args.hosts in (1, 2, 4):
                print(json.dumps({"scenario": "distance"} | measure(args)), flush=True)
        finally:
            process.kill()


if __name__ == "__main__":
    main()
