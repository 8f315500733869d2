"""turnledger serve, turnledger token"""

from typing import Annotated

import typer

from turnledger.cli.options import AppName, DatabaseUrl, DataDir, ModelName, RayAddress, run


def register(cli: typer.Typer) -> None:
    cli.command()(serve)
    cli.command()(token)


def serve(
    app: AppName,
    port: Annotated[
        int, typer.Option(envvar="TURNLEDGER_PORT", min=0, max=65535, help="0 picks one.")
    ] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    hosts: Annotated[int | None, typer.Option(help="How many Ray actors hold the conversations.")] = None,
    model: ModelName = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    ray_address: RayAddress = None,
) -> None:
    """Run an application with its HTTP gateway, web console and outbox, until SIGTERM or Ctrl-C."""
    from turnledger.actors.settings import Settings
    from turnledger.cli.service import run_service

    settings = Settings.given(
        hosts=hosts, model=model, data_dir=data_dir, database_url=database_url, ray_address=ray_address
    )
    run(run_service(app, settings, host, port))


def token(
    account: Annotated[str, typer.Option(help="The account that the token is for.")],
    user: Annotated[str, typer.Option(help="The user that the token is for.")],
    operator: Annotated[bool, typer.Option("--operator", help="May read and review the account.")] = False,
    monitor: Annotated[bool, typer.Option("--monitor", help="May read /metrics.")] = False,
    hours: Annotated[float, typer.Option(help="How long it lasts.")] = 24,
    data_dir: DataDir = None,
) -> None:
    """Print a bearer token, signed with TURNLEDGER_JWT_SECRET or else the data folder's secret."""
    from turnledger.actors.settings import Settings
    from turnledger.cli.terminal import errors, plain
    from turnledger.domain.errors import InvalidInput
    from turnledger.domain.turns import Limits
    from turnledger.gateway.token_settings import configured_tokens, local_tokens, secret_file

    Limits().check_id("account", account)
    Limits().check_id("user", user)
    if not 0 < hours <= 100_000:
        raise InvalidInput("--hours must be above 0, and at most 100,000.")
    folder = Settings.given(data_dir=data_dir).data_dir
    tokens = configured_tokens()
    if tokens is None and not secret_file(folder).exists():
        errors().print(plain(f"Making a new secret in {folder}. Give `serve` the same --data-dir."))
    roles = [role for role, held in (("operator", operator), ("monitor", monitor)) if held]
    print((tokens or local_tokens(folder)).issue(account, user, roles=roles, seconds=hours * 3600))
