"""turnledger shadow"""

from pathlib import Path
from typing import Annotated

import typer

from turnledger.cli.options import AppName, AsJson, ModelName, load_app, run


def register(cli: typer.Typer) -> None:
    cli.command()(shadow)


def shadow(
    corpus: Annotated[Path, typer.Argument(metavar="FILE.jsonl", help="One recorded turn a line.")],
    app: AppName,
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Plan the turns that another agent handled, writing nothing, and print where the two differ."""
    from collections import Counter
    from contextlib import AsyncExitStack

    from pydantic_core import to_json

    from turnledger.actors.settings import Settings
    from turnledger.actors.shadow import Comparison, read_corpus, shadow_turn
    from turnledger.cli.terminal import output, plain
    from turnledger.language.assistant import Assistant, with_model

    loaded = load_app(app)
    turns = read_corpus(loaded, corpus)
    if model := Settings.given(model=model).model:
        loaded = with_model(loaded, model)

    async def compare_all() -> list[Comparison]:
        async with AsyncExitStack() as stack:
            if isinstance(assistant := loaded.options.interpreter, Assistant):
                assistant.check()
                stack.push_async_callback(assistant.close)
            return [await shadow_turn(loaded, turn) for turn in turns]

    compared = run(compare_all())
    counts = Counter(finding.against for one in compared for finding in one.findings)
    against = {side: counts[side] for side in ("authoritative", "shadow", "undetermined")}
    if as_json:
        print(to_json({"turns": compared, "against": against}, indent=2, ensure_ascii=True).decode())
        return
    console = output()
    for one in compared:
        for finding in one.findings:
            line = f"{one.id}: {finding.kind} [{finding.against}] {finding.detail}"
            console.print(plain(" ".join(line.splitlines())), soft_wrap=True)
    agreed = sum(not one.findings for one in compared)
    tally = ", ".join(f"{side} {count}" for side, count in against.items())
    console.print(
        plain(f"{agreed} of {len(compared)} turns agree. Findings: {tally}.", "bold"), soft_wrap=True
    )
