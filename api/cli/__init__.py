"""The command line. Each `register` adds commands, which import the runtime only when they run."""

import io
import logging
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("turnledger"))
        raise typer.Exit


def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def build() -> typer.Typer:
    cli = typer.Typer(
        help="An event-sourced actor system for assistants that change real records.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    cli.callback()(_common)
    for found in pkgutil.iter_modules(__path__):
        if found.name.endswith("_commands"):
            import_module(f"{__name__}.{found.name}").register(cli)
    return cli


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(message)s")
    try:
        build()()
    except Exception as error:
        from turnledger.cli.terminal import errors, plain
        from turnledger.domain.errors import TurnledgerError

        if not isinstance(error, TurnledgerError):
            raise
        errors().print(plain(f"{error.code}: {error}", "red"))
        raise SystemExit(2) from None
