"""turnledger demo"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from turnledger.cli.options import DatabaseUrl, RayAddress, run


def register(cli: typer.Typer) -> None:
    cli.command()(demo)


def demo(
    data_dir: Annotated[Path | None, typer.Option(help="Keep the demo's data in this folder.")] = None,
    database_url: DatabaseUrl = None,
    ray_address: RayAddress = None,
) -> None:
    """Run an order through cards, races and a crash, on real Ray and PostgreSQL."""
    from turnledger.actors.settings import Settings
    from turnledger.cli.demo_story import tell

    # They name the user's own database and model, and what the demo writes to a journal stays there.
    for variable in [name for name in os.environ if name.upper().startswith("TURNLEDGER_")]:
        del os.environ[variable]
    with TemporaryDirectory(prefix="turnledger-demo-") as scratch:
        settings = Settings.given(
            data_dir=data_dir or Path(scratch, "data"), database_url=database_url, ray_address=ray_address
        )
        run(tell(settings, Path(scratch, "faults")))
