"""turnledger chat"""

from typing import Annotated

import typer

from turnledger.cli.options import AppName, DatabaseUrl, DataDir, ModelName, RayAddress, load_app, run, seed


def register(cli: typer.Typer) -> None:
    cli.command()(chat)


def chat(
    app: AppName,
    account: Annotated[str, typer.Option(help="The account to talk in.")] = "local",
    user: Annotated[str, typer.Option(help="The user to talk as.")] = "me",
    key: Annotated[str, typer.Option(help="Names the conversation. The same key continues it.")] = "terminal",
    locale: Annotated[str | None, typer.Option(help="Such as en-GB or it-IT.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Rome.")] = None,
    model: ModelName = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    ray_address: RayAddress = None,
) -> None:
    """Talk to an application in the terminal."""
    import asyncio

    from turnledger.cli.dialogue import Dialogue
    from turnledger.recovery.dispatcher import OutboxDispatcher
    from turnledger.runtime import start

    loaded = load_app(app)

    async def talk() -> None:
        async with start(
            loaded, model=model, data_dir=data_dir, database_url=database_url, ray_address=ray_address
        ) as client:
            await seed(app, client, account, user)
            conversation = await client.conversation(account=account, user=user, key=key)
            outbox = asyncio.create_task(OutboxDispatcher(client, loaded.options.senders).run())
            try:
                await Dialogue(conversation, {"locale": locale, "timezone": timezone}).run()
            finally:
                outbox.cancel()
                await asyncio.wait([outbox])

    run(talk())
