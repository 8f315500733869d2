"""Checks with real clients, which `make test` leaves out since they need programs of their own."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.api.gateway.site import serve_command


@contextmanager
def trial(app, folder):
    """`serve` as a newcomer runs it: embedded servers, and no authentication configured."""
    environment = {
        "TURNLEDGER_DATA_DIR": str(folder),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    with serve_command(app, environment) as server:
        server.link = server.stdout.readline().split()[-1]
        server.token = server.link.partition("#token=")[2]
        server.environment = os.environ | environment
        server.folder = folder
        yield server


@pytest.fixture(scope="module")
def refund_desk(tmp_path_factory):
    with trial("examples.refund_desk:app", tmp_path_factory.mktemp("refunds")) as server:
        yield server


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with trial("tests.api.gateway.desk:app", tmp_path_factory.mktemp("desk")) as server:
        yield server
