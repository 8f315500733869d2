"""Whether a turn costs more as a conversation, a journal or a user's list of cases grows."""

import asyncio
from functools import partial
from typing import Any

import psycopg

from benchmarks import meters
from benchmarks.scenario import main, taking_turns
from benchmarks.workload import ACCOUNT, app, new_record, open_chat, records, take_turn
from turnledger import Act, Chat, Client, start
from turnledger.journal.scratch import scratch_database

# Copies of real rows under new random keys, so that the indexes are as deep and scattered as in use.
_COPY = """
INSERT INTO turnledger.turns (id, conversation_id, owner, seq, received_at, finished_at, phase, command_ids,
                              input, plan, ending, reply, memory)
SELECT gen_random_uuid(), md5(conversation_id::text || n)::uuid, owner, seq, received_at, finished_at, phase,
       command_ids, input, plan, ending, reply, memory FROM turnledger.turns, generate_series(1, {n}) n;
INSERT INTO turnledger.commands (id, turn_id, account, status, streams, versions, header, body)
SELECT gen_random_uuid(), turn_id, account, status, streams, versions, header, body
FROM turnledger.commands, generate_series(1, {n});
INSERT INTO turnledger.events (originator_id, originator_version, topic, state)
SELECT md5(originator_id || n)::uuid::text, originator_version, topic, state
FROM turnledger.events, generate_series(1, {n}) n;
"""


async def _talk(chat: Chat, turns: int) -> None:
    for _ in range(turns):
        await take_turn(chat)


async def long_conversation(url: str) -> dict[str, Any]:
    async with start(app, database_url=url) as client:
        long = await open_chat(client, "long")
        await _talk(long, 5000)
        short = [await open_chat(client, f"short{n}") for n in range(20)]
        await asyncio.gather(*(_talk(chat, 7) for chat in short))
        next_short = (chat for chat in short for _ in range(5))
        ms = await taking_turns(
            20, turn_10=lambda: take_turn(next(next_short)), turn_5000=partial(take_turn, long)
        )
        reloads = await taking_turns(5, reload_10=short[0].turns, reload_200_of_5000=long.turns)
    return {"ms": ms | reloads, "ratio": round(ms["turn_5000"] / ms["turn_10"], 2)}


async def _thousand_turns(client: Client) -> Chat:
    chats = await asyncio.gather(*(open_chat(client, f"c{n}") for n in range(50)))
    await asyncio.gather(*(_talk(chat, 20) for chat in chats))
    return chats[0]


def _multiply(url: str, copies: int) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(_COPY.format(n=copies).encode())
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")


async def large_journal(url: str) -> dict[str, Any]:
    with scratch_database(url) as other:
        async with start(app, database_url=url) as large, start(app, database_url=other) as small:
            in_large, in_small = await _thousand_turns(large), await _thousand_turns(small)
            await asyncio.to_thread(_multiply, url, 999)
            stored = meters.row(url, "SELECT count(*) FROM turnledger.turns")[0]
            ms = await taking_turns(
                30, small=partial(take_turn, in_small), large=partial(take_turn, in_large)
            )
    return {"stored_turns": stored, "ms": ms, "ratio": round(ms["large"] / ms["small"], 2)}


async def many_cases(url: str) -> dict[str, Any]:
    """Each turn finds its case by name."""

    async def by_name(chat: Chat) -> None:
        reply = await chat.send(
            acts=[Act("record.note", name="rome", arguments={"note": new_record(0).note})]
        )
        assert reply.receipts, reply.as_text()

    async with start(app, database_url=url) as client:
        works = {}
        for user, count in (("few", 5), ("many", 5000)):
            names = [f"{user}-rome", *(f"{user}-{n}" for n in range(count - 1))]
            for first in range(0, count, 500):
                create = partial(client.create_case, records, account=ACCOUNT, owner=user)
                await asyncio.gather(*(create(name, new_record()) for name in names[first : first + 500]))
            works[user] = partial(by_name, await client.conversation(account=ACCOUNT, user=user))
        ms = await taking_turns(30, **works)
    return {"ms": ms, "ratio": round(ms["many"] / ms["few"], 2)}


if __name__ == "__main__":
    main(__doc__, long_conversation, large_journal, many_cases)
