"""turnledger eval"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from turnledger.cli.options import AppName, AsJson, ModelName, load_app, run

if TYPE_CHECKING:
    from turnledger.domain.app import App
    from turnledger.evaluation.results import CaseResult

_TITLES = {
    "wrong_effect": "Wrong effects",
    "false_claim": "False claims",
    "misreading": "Misreadings",
    "clarification": "Clarifications",
    "not_understood": "Not understood",
    "model_failure": "Model failures",
}


class EffortName(StrEnum):
    low = "low"
    medium = "medium"
    high = "high"


def register(cli: typer.Typer) -> None:
    cli.command("eval")(evaluate_corpus)


def evaluate_corpus(
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS", help="A TOML file of cases, or a folder.")],
    app: AppName,
    model: ModelName = None,
    effort: Annotated[EffortName, typer.Option(help="How carefully a model reads.")] = EffortName.medium,
    parallel: Annotated[int, typer.Option(help="Cases that run side by side, at most 8.")] = 4,
    call_seconds: Annotated[
        float | None, typer.Option(min=1, help="Time for a call to a slow --model.")
    ] = None,
    output_tokens: Annotated[
        int | None, typer.Option(min=1, help="Cut an answer off after this many.")
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(help="Append each call's input and answer to this file.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only check the corpus, and print its cases.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score a model, or the phrase reader, on labelled cases. A wrong effect or false claim exits with 1."""
    from pydantic_core import to_json
    from rich.progress import MofNCompleteColumn, Progress

    from turnledger.cli.terminal import errors, output, plain
    from turnledger.domain.errors import Unavailable
    from turnledger.evaluation.corpus import read_corpus
    from turnledger.evaluation.results import UNSAFE, answered, totals

    loaded = load_app(app)
    cases = read_corpus(loaded, corpus)
    if check:
        listed = [{"name": case.name, "turns": len(case.turns)} for case in cases]
        lines = [to_json(listed, ensure_ascii=True).decode()] if as_json else [case.name for case in cases]
        output().print(plain("\n".join(lines)), soft_wrap=True)
        return

    from turnledger.evaluation.run import evaluate

    loaded, console = _with_model(loaded, model, call_seconds, output_tokens, trace), errors()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Evaluating", total=len(cases))
        results = run(
            evaluate(
                loaded, cases, effort=effort.value, parallel=parallel, progress=lambda _: bar.advance(task)
            )
        )
    summary = totals(results)
    if as_json:
        print(to_json(summary | {"effort": effort, "results": results}, indent=2, ensure_ascii=True).decode())
    else:
        _show(results, summary)
    if any(summary["findings"][kind] for kind in UNSAFE):
        raise typer.Exit(1)
    if not answered([call for result in results for turn in result.turns for call in turn.calls]):
        raise Unavailable("No call to the model got a whole reply, so nothing was measured.")


def _with_model(
    app: "App", name: str | None, seconds: float | None, tokens: int | None, trace: Path | None
) -> "App":
    from turnledger.actors.settings import Settings
    from turnledger.domain.errors import InvalidInput
    from turnledger.language.assistant import with_model
    from turnledger.language.budget import REPLY, SANDBOX, UNDERSTANDING
    from turnledger.language.providers import OUTPUT_TOKENS, ProviderModel

    if not (name := Settings.given(model=name).model):
        if seconds or tokens or trace:
            raise InvalidInput("--call-seconds, --output-tokens and --trace go with --model.")
        return app
    model = ProviderModel(name, max_output_tokens=tokens or OUTPUT_TOKENS)
    budgets: dict[str, Any] = {
        stage: budget.but(call_seconds=seconds, seconds=seconds * budget.depth) if seconds else budget
        for stage, budget in (("understanding", UNDERSTANDING), ("reply", REPLY), ("sandbox", SANDBOX))
    }
    if seconds:
        # The application's own limit on a stage must not end a call that is still within its budget.
        longest = max(budget.at("high").seconds for budget in budgets.values())
        app = app.but(limits=app.limits.but(language_seconds=longest))
    return with_model(app, model, trace=trace, **budgets)


def _show(results: "list[CaseResult]", summary: dict[str, Any]) -> None:
    from turnledger.cli.terminal import output, plain
    from turnledger.evaluation.results import UNSAFE

    console = output()

    def line(text: str, style: str = "") -> None:
        console.print(plain(" ".join(text.splitlines()), style), soft_wrap=True)

    for result in results:
        for finding in result.turns[-1].findings:
            place = f"{result.file}, {result.name}, turn {len(result.turns)}"
            line(f"{place}: [{finding.kind}] {finding.detail}", "red" if finding.kind in UNSAFE else "")
    line(f"{summary['passed']} of {summary['cases']} cases pass.", "bold")
    for kind, count in summary["findings"].items():
        line(f"{_TITLES[kind]:<16}{count}", "red" if count and kind in UNSAFE else "")
    calls, tokens, latency = summary["calls"], summary["tokens"], summary["latency_ms"]
    line(
        f"{'Calls':<16}{calls['mean_per_message']} a message, at most {calls['most_per_message']}, "
        f"over {summary['messages']} messages; {calls['on_clicks']} on {summary['clicks']} clicks"
    )
    uncounted = f"; {count} calls gave no count" if (count := tokens["calls_with_no_count"]) else ""
    line(f"{'Tokens':<16}{tokens['input']:,} in, {tokens['output']:,} out{uncounted}")
    line(f"{'Latency':<16}{latency['p50']:,} ms a message at the median, {latency['p95']:,} ms at p95")
