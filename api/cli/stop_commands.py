"""turnledger stop"""

import typer

from turnledger.cli.options import RayAddress, run


def register(cli: typer.Typer) -> None:
    cli.command()(stop)


def stop(ray_address: RayAddress = None) -> None:
    """Drain and end a deployment's hosts on a cluster. Ray and the data stay."""
    from turnledger import runtime

    typer.echo(f"Hosts ended: {run(runtime.stop(ray_address))}")
