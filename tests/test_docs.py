"""Every Python sample in the manual runs, and every link and test that it names exists."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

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


def name(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if SAMPLE.search(page.read_text())], ids=name)
def test_the_samples_of_a_page_run_in_order(page, database_url, tmp_path):
    text, source = page.read_text(), ""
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
