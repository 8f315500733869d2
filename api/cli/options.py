"""The options that several commands share, and what they lead to."""

import os
import signal
import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from importlib import import_module
from inspect import iscoroutinefunction
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from turnledger.actors.client import Client
    from turnledger.domain.app import App

T = TypeVar("T")

_APP = typer.Option("--app", envvar="TURNLEDGER_APP", metavar="MODULE:NAME", help="The App to load.")
AppName = Annotated[str, _APP]
OptionalAppName = Annotated[str | None, _APP]
DataDir = Annotated[Path | None, typer.Option(help="The embedded database's folder; .turnledger by default.")]
DatabaseUrl = Annotated[str | None, typer.Option(help="Use this PostgreSQL instead of the embedded one.")]
RayAddress = Annotated[str | None, typer.Option(help="Use this Ray cluster instead of the embedded one.")]
ModelName = Annotated[
    str | None, typer.Option(metavar="PROVIDER:NAME", help="Read messages with this model.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def load_module(name: str) -> ModuleType:
    from turnledger.domain.errors import SetupError

    module = name.partition(":")[0].removesuffix(".py").strip("./").replace("/", ".")
    if not module:
        raise SetupError("Name the application like --app shop:app.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise SetupError(f"{module} cannot be imported from this folder: {error}.") from None


def load_app(name: str) -> "App":
    from turnledger.domain.app import App
    from turnledger.domain.errors import SetupError

    module, attribute = load_module(name), name.partition(":")[2] or "app"
    app = getattr(module, attribute, None)
    if not isinstance(app, App):
        raise SetupError(f"{module.__name__} has no App called {attribute!r}.")
    return app


async def seed(name: str, client: "Client", account: str, user: str) -> None:
    """Runs the application's `seed`, if its module has one, so that a trial has cases to talk about."""
    from turnledger.domain.errors import SetupError

    module = load_module(name)
    if function := getattr(module, "seed", None):
        if not iscoroutinefunction(function):
            raise SetupError(f"{module.__name__}.seed must be: async def seed(client, account, user).")
        await function(client, account, user)


@contextmanager
def existing_database(database_url: str | None, data_dir: Path | None) -> Iterator[str]:
    """For commands that look at stored data, and must not make an empty database by a slip."""
    from turnledger.actors.settings import Settings
    from turnledger.domain.errors import SetupError
    from turnledger.journal.embedded import embedded_postgres, holds_database

    settings = Settings.given(database_url=database_url, data_dir=data_dir)
    if settings.database_url:
        yield settings.database_url
    elif not holds_database(settings.data_dir):
        raise SetupError(f"There is no database in {settings.data_dir}. Give --data-dir or --database-url.")
    else:
        with embedded_postgres(settings.data_dir) as url:
            yield url


def run(main: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C and SIGTERM cancel it, so that whatever it started is stopped in order."""
    import asyncio

    import uvloop

    async def until_signalled() -> T:
        task = asyncio.current_task()
        assert task is not None
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await main

    try:
        return uvloop.run(until_signalled())
    except asyncio.CancelledError:
        raise typer.Exit(128 + signal.SIGTERM) from None
