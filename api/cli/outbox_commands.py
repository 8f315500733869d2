"""`turnledger outbox`: look at sends and deliveries, and settle those that need an operator."""

import getpass
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from turnledger.cli.options import AsJson, DatabaseUrl, DataDir, existing_database

if TYPE_CHECKING:
    from turnledger.domain.sends import Delivery, StoredSend


def register(cli: typer.Typer) -> None:
    outbox = typer.Typer(help="Look after what goes to and comes from outside systems.", no_args_is_help=True)
    outbox.command("list")(list_rows)
    outbox.command()(settle)
    cli.add_typer(outbox, name="outbox")


def list_rows(
    account: Annotated[str | None, typer.Option(help="Only this account.")] = None,
    status: Annotated[
        list[str] | None, typer.Option(help="Only this status; may be repeated. By default, what is open.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most sends, and deliveries.")] = 50,
    as_json: AsJson = False,
    database_url: DatabaseUrl = None,
    data_dir: DataDir = None,
) -> None:
    """List sends that have not ended, and deliveries that wait or were refused, oldest first."""
    from turnledger.journal.outbox import transaction
    from turnledger.recovery.overview import overview

    with existing_database(database_url, data_dir) as url, transaction(url) as connection:
        sends, deliveries = overview(connection, account, status or (), limit + 1)
    more = max(len(sends), len(deliveries)) > limit
    if as_json:
        found: dict[str, Sequence[StoredSend | Delivery]] = {
            "sends": sends[:limit],
            "deliveries": deliveries[:limit],
        }
        rows = {name: [row.model_dump(mode="json") for row in page] for name, page in found.items()}
        print(json.dumps(rows | {"more": more}))
        return
    _show([*sends[:limit], *deliveries[:limit]])
    if more or not (sends or deliveries):
        print("There are more. Raise --limit to see them." if more else "There is nothing to list.")


def settle(
    id: Annotated[str, typer.Argument(help="A send whose outcome is unknown, or a delivery.")],
    outcome: Annotated[
        Literal["completed", "failed", "resend", "retry", "discard"],
        typer.Argument(
            help="A send: completed, failed, or resend if it never arrived. Else: retry, discard."
        ),
    ],
    account: Annotated[str, typer.Option(help="The account that it belongs to.")],
    answer: Annotated[str | None, typer.Option(help="The remote's answer, as a JSON object.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why it failed.")] = None,
    operator: Annotated[str | None, typer.Option(help="Who settles it; your login by default.")] = None,
    as_json: AsJson = False,
    database_url: DatabaseUrl = None,
    data_dir: DataDir = None,
) -> None:
    """Record what an operator found out. A running dispatcher then tells the conversation."""
    from turnledger.domain.errors import InvalidInput
    from turnledger.domain.turns import Limits
    from turnledger.journal.outbox import transaction
    from turnledger.recovery.deliveries import remedy
    from turnledger.recovery.senders import as_arguments
    from turnledger.recovery.settlement import by_operator

    operator = operator or getpass.getuser()
    for what, value in (("account", account), ("operator", operator)):
        Limits().check_id(what, value)
    try:
        given = None if answer is None else as_arguments(json.loads(answer))
    except ValueError as error:
        raise InvalidInput(f"The answer is not JSON: {error}.") from None
    row: StoredSend | Delivery
    with existing_database(database_url, data_dir) as url, transaction(url) as connection:
        if outcome != "retry" and outcome != "discard":
            row = by_operator(connection, account, id, outcome, operator, given, reason)
        elif given is None:
            row = remedy(connection, account, id, outcome, operator)
        else:
            raise InvalidInput("An answer goes only with a completed send.")
    if as_json:
        print(row.model_dump_json())
    else:
        _show([row])


def _show(rows: Sequence["StoredSend | Delivery"]) -> None:
    """Plain lines rather than a table, so that no width ever cuts an id."""
    from turnledger.cli.terminal import output, plain
    from turnledger.domain.sends import StoredSend

    for row in rows:
        if isinstance(row, StoredSend):
            what, tries, why = f"send to {row.destination}", row.attempts, row.reason
        else:
            what, tries, why = f"{row.operation} from {row.source}", row.tries, row.reason or row.code
        case = f"{row.account}/{row.case.workflow}/{row.case.id}"
        parts = [
            row.id,
            row.status,
            what,
            case,
            f"{row.created_at:%Y-%m-%d %H:%M:%S%z}",
            f"tries: {tries}",
            why,
        ]
        output().print(plain("  ".join(" ".join(part.split()) for part in parts if part)), soft_wrap=True)
