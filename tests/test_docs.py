"""The manual's Python samples run, its commands parse, and every link and test that it names exists."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from examples.refund_desk import app as refund_desk
from turnledger import OutboxDispatcher
from turnledger.cli import build
from turnledger.evaluation.corpus import read_corpus

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)

# A page's samples share one namespace and may await at the top level, as in `python -m asyncio`.
RUNNER = """
import ast, asyncio, sys
_code = compile(sys.stdin.read(), sys.argv[1], "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
_awaitable = eval(_code, globals())
if _awaitable:
    asyncio.run(_awaitable)
"""

# The cluster that the page's `connect` sample joins, in one line so that the page keeps its line numbers.
BEFORE = {
    "deployment.md": "import contextlib, turnledger, examples.refund_desk as desk; "
    "from turnledger.actors.ray_session import ray_session; "
    "stack = contextlib.AsyncExitStack(); stack.enter_context(ray_session(None)); "
    "starter = await stack.enter_async_context(turnledger.start(desk.app, ray_address='auto', hosts=1)); "
    "await desk.seed(starter, 'shop', 'ada')"
}


def name(page):
    return page.name


def samples(page, *languages):
    return re.findall(
        rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )


def parse(command, words):
    """Raises if a command, an option or an argument is unknown or missing."""
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context("turnledger", words)


@pytest.mark.parametrize("page", [page for page in PAGES if SAMPLE.search(page.read_text())], ids=name)
def test_the_samples_of_a_page_run_in_order(page, database_url, tmp_path):
    text, source = page.read_text(), BEFORE.get(page.name, "")
    for sample in SAMPLE.finditer(text):
        # Blank lines keep a traceback's line numbers those of the page.
        source += "\n" * (text.count("\n", 0, sample.start(1)) - source.count("\n")) + sample[1]
    done = subprocess.run(
        [sys.executable, "-c", RUNNER, str(page)],
        input=source,
        cwd=tmp_path,
        env=os.environ | {"TURNLEDGER_DATABASE_URL": database_url, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_sample_is_in_a_language_that_is_checked():
    used = {found for page in PAGES for found in re.findall(r"^ *```(\w+)", page.read_text(), re.MULTILINE)}
    # tests_browser runs the bash sample. The last two are pictures.
    assert used <= {"python", "sh", "console", "toml", "bash", "text", "mermaid"}


def test_shell_samples_are_valid_and_name_commands_options_scripts_and_targets_that_exist(monkeypatch):
    monkeypatch.chdir(ROOT)
    script = "".join(sample for page in PAGES for sample in samples(page, "sh"))
    typed = "".join(sample for page in PAGES for sample in samples(page, "console"))
    script += "".join(re.findall(r"^\$ (.*\n)", typed, re.MULTILINE))
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    script = script.replace("\\\n", "")
    lines = re.findall(r"^turnledger (.*)|^ray exec \S+ 'turnledger (.*?)'", script, re.MULTILINE)
    assert len(lines) > 20
    cli = typer.main.get_command(build())
    for line in lines:
        parse(cli, shlex.split("".join(line).partition(" > ")[0], comments=True))
    paths = re.findall(r"\b(?:benchmarks|examples)/[\w/.]+", script)
    assert [path for path in paths if not Path(path).exists()] == []
    targets = re.findall(r"^(\w+):", Path("Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"^make (\w+)", script, re.MULTILINE)) <= set(targets)


def test_toml_samples_are_corpora_of_the_refund_desk(tmp_path):
    found = [sample for page in PAGES for sample in samples(page, "toml")]
    assert found
    for sample in found:
        (tmp_path / "corpus.toml").write_text(sample)
        assert read_corpus(refund_desk, tmp_path / "corpus.toml")


async def test_the_readmes_shop_asks_confirms_and_sends(run_app):
    first, _, last = samples(ROOT / "README.md", "python")
    exec(first + last, shop := {"__name__": "shop"})
    client = await run_app(shop["app"])
    await shop["seed"](client, "local", "me")
    chat = await client.conversation(account="local", user="me")
    assert (await chat.send("where do updates go?")).answers[0].text == "a@example.com"
    assert (await chat.send("return it")).ask.text == "Where is the parcel?"
    await chat.click((await chat.send("12 Mill Lane")).card, "confirm")
    await OutboxDispatcher(client, shop["app"].options.senders).run_once()
    assert (await chat.turns())[-1].reply.receipts[0].text == "The courier comes at noon."


def test_links_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_tests_that_the_guarantees_name_exist():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs" / "guarantees.md").read_text()))
    defined = {
        test
        for path in ROOT.glob("tests/**/*.py")
        for test in re.findall(r"def (test_\w+)", path.read_text())
    }
    assert named
    assert named - defined == set()
