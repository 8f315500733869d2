"""turnledger demo"""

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

    with TemporaryDirectory(prefix="turnledger-demo-") as scratch:
        settings = Settings.given(data_dir=data_dir, database_url=database_url, ray_address=ray_address)
        if "data_dir" not in settings.model_fields_set:
            settings = settings.model_copy(update={"data_dir": Path(scratch, "data")})
        run(tell(settings, Path(scratch, "faults")))
