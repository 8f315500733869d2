"""The commands that a new user runs first, each in a process of its own."""

import os
import re
import subprocess
import sys

import pytest


@pytest.fixture
def cli(tmp_path):
    def run(*arguments, typed="", module="turnledger.cli", python=(), **variables):
        environment = {name: value for name, value in os.environ.items() if name != "TURNLEDGER_DATABASE_URL"}
        environment |= variables
        command = [sys.executable, *python, "-m", module, *arguments]
        return subprocess.run(
            command, input=typed, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )

    return run


def test_help_imports_neither_ray_nor_the_runtime(cli):
    done = cli("--help", python=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert ("demo" in done.stdout, "typer" in imported) == (True, True)
    assert imported & {"ray", "psycopg", "pydantic", "fastapi"} == set()


def test_the_demo_shows_one_effect_for_each_refund_and_leaves_nothing(cli, tmp_path, database_url, sql):
    done = cli("demo", TURNLEDGER_DATABASE_URL=database_url)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"balance €(\d+), revision (\d)", done.stdout) == [
        ("109", "3"),
        ("109", "4"),
        ("79", "5"),
    ]
    for expected in (
        r"\(already_resolved\)",
        r"\(stale\)",
        r"kill -9 ended process \d+",
        "7 of them exactly",
    ):
        assert re.search(expected, done.stdout)
    assert len(re.findall("credited .* click by customer", done.stdout)) == 2
    assert list(tmp_path.iterdir()) == []
    assert sql("SELECT to_regnamespace('turnledger')") == [(None,)]


def test_init_writes_an_application_that_passes_its_tests_and_chats_across_a_restart(cli):
    assert cli("init").returncode == 0
    assert "3 passed" in cli("-q", module="pytest").stdout
    assert "nothing was written" in cli("init").stderr

    first = cli("chat", "--app", "bookings:app", typed="We are 4\r\n\n[red]\x1b[2J\ncancel my booking\n")
    assert "The table is now for 4." in first.stdout
    assert "[red]\ufffd[2J" in first.stdout
    assert "[1] Confirm" in first.stdout

    again = cli("chat", "--app", "bookings:app", typed="7\n1\n")
    assert "The table is now for 4." in again.stdout
    assert "Pick a number from 1 to 2" in again.stdout
    assert "The booking is cancelled." in again.stdout
    assert (again.returncode, again.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "cause"), [("nowhere:app", "cannot be imported"), ("json:loads", "has no App called")]
)
def test_a_wrong_application_name_is_a_plain_error(cli, name, cause):
    done = cli("chat", "--app", name)
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_command_that_looks_at_stored_data_makes_no_database_in_a_wrong_folder(cli, tmp_path):
    done = cli("audit", "verify", "--data-dir", ".")
    assert (done.returncode, "no database in ." in done.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == []
