"""turnledger init"""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer


def register(cli: typer.Typer) -> None:
    cli.command()(init)


def init(folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path()) -> None:
    """Write a small application with its tests. No file is overwritten."""
    from turnledger.domain.errors import SetupError

    starter = files("turnledger.cli") / "starter"
    texts = {folder / file.name.removesuffix(".template"): file.read_bytes() for file in starter.iterdir()}
    if taken := sorted(str(path) for path in texts if path.exists()):
        raise SetupError(f"{', '.join(taken)}: already there, so nothing was written. Name a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in sorted(texts.items()):
            path.write_bytes(text)
            typer.echo(f"Wrote {path}")
    except OSError as error:
        raise SetupError(f"{folder} cannot be written: {error.strerror}.") from None
    typer.echo("\nIn that folder:\n  turnledger chat --app bookings:app\n  pytest    # needs the test extra")
