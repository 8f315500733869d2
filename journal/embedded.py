"""A PostgreSQL server in a folder, shared by its users and stopped when the last one leaves."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

from turnledger.domain.errors import SetupError
from turnledger.journal.embedded_folder import Folder
from turnledger.journal.embedded_server import ROLE, Server, postgres_bin, spawn

__all__ = ["embedded_postgres", "holds_database", "postgres_bin"]


@contextmanager
def embedded_postgres(data_dir: Path) -> Iterator[str]:
    """Start or join the server that keeps its data under `data_dir`, and yield its libpq URL."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(Folder.open(data_dir))
            server = Server(folder)
            stack.callback(_leave, folder, server)
            with folder.gate:
                folder.users.share()
                # The keeper comes first, so that no moment leaves a server with nobody to stop it.
                _ensure_keeper(folder)
                socket_dir = server.ensure()
        except OSError as error:
            raise SetupError(
                f"Cannot use the data folder {data_dir}: {error}. "
                "Choose a folder that you can write to with --data-dir."
            ) from error
        yield f"postgresql://{ROLE}@/postgres?host={quote(str(socket_dir), safe='')}&port=5432"


def holds_database(data_dir: Path) -> bool:
    """A folder that cannot be read counts as holding one, so that opening it names the cause."""
    try:
        return (data_dir.expanduser() / "postgres" / "cluster").exists()
    except OSError:
        return True


def _ensure_keeper(folder: Folder) -> None:
    if folder.keeper.is_held() and folder.keeper.read():
        return
    with folder.keeper.handed_over() as lock:
        folder.keeper.write("wanted")
        command = [sys.executable, "-P", "-m", "turnledger.journal.embedded_keeper", str(folder.path)]
        # The keeper must find this package wherever the caller found it.
        search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        spawn(command, lock, log=folder.log, env={**os.environ, "PYTHONPATH": search_path})


def _leave(folder: Folder, server: Server) -> None:
    with folder.gate:
        folder.users.release()
        if not folder.users.is_held():
            server.stop()
            folder.keeper.write("")
            folder.keeper.wait_until_free(seconds=10)
