import os
import subprocess
import sys

PROJECT = """
import asyncio, threading
import pytest
from pydantic import BaseModel
from turnledger import App, SetupError, Workflow

class Note(BaseModel):
    text: str = ""

async def use(run_app, clock):
    app = App(Workflow("note", Note), clock=clock)
    with pytest.raises(SetupError):
        await run_app(app, hosts=0)
    client = await run_app(app)
    assert (await client.create_case("note", "1", {}, account="a")).revision == 1

@pytest.mark.asyncio
async def test_on_the_default_loop(run_app, clock):
    await use(run_app, clock)

@pytest.mark.asyncio(loop_scope="module")
async def test_on_a_shared_loop(run_app, clock):
    await use(run_app, clock)

def test_with_no_plugin(run_app, clock):
    asyncio.run(use(run_app, clock))

def test_nothing_is_left_running():
    assert [thread.name for thread in threading.enumerate() if "turnledger" in thread.name] == []
"""


def test_the_fixtures_work_in_a_strict_project_whose_fixtures_and_tests_share_no_loop(tmp_path, postgres_url):
    settings = "asyncio_mode = strict\nasyncio_default_fixture_loop_scope = session\nfilterwarnings = error"
    (tmp_path / "pytest.ini").write_text(f"[pytest]\n{settings}\n")
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["turnledger.testing.fixtures"]')
    (tmp_path / "test_notes.py").write_text(PROJECT)
    environment = os.environ | {"TURNLEDGER_TEST_DATABASE_URL": postgres_url}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest"]
    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
    assert (ran.returncode, "4 passed" in ran.stdout, ran.stderr) == (0, True, ""), ran.stdout


def test_the_kit_imports_neither_pytest_nor_ray():
    code = "import sys, turnledger.testing; print({'pytest', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
