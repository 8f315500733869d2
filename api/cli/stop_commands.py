"""turnledger stop"""

import typer

from turnledger.cli.options import RayAddress, run


def register(cli: typer.Typer) -> None:
    cli.command()(stop)


def stop(ray_address: RayAddress = None) -> None:
    """Drain and end a deployment's hosts on a cluster. Ray and the data stay."""
    from turnledger.actors.ray_deployment import retire
    from turnledger.actors.ray_session import ray_session
    from turnledger.actors.settings import Settings

    settings = Settings.given(ray_address=ray_address)
    with ray_session(settings.ray_address or "auto"):
        typer.echo(f"Hosts ended: {run(retire(settings.name))}")
