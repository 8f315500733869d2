"""The process that restarts a dead embedded server, and stops it when its users die without leaving."""

import sys
import time
from pathlib import Path

from turnledger.domain.errors import SetupError
from turnledger.journal.embedded_folder import Folder
from turnledger.journal.embedded_server import Server


def keep(path: str) -> None:
    folder = Folder(Path(path))
    server = Server(folder)
    # An empty note dismisses the keeper. The last user to leave in order stops the server itself.
    while folder.keeper.read():
        pause = 0.05
        if folder.gate.try_acquire():
            try:
                _tend(folder, server)
            except (SetupError, OSError) as error:
                print(f"keeper: {error}".splitlines()[0], file=sys.stderr, flush=True)
                pause = 1
            finally:
                folder.gate.release()
        time.sleep(pause)


def _tend(folder: Folder, server: Server) -> None:
    # Data that was deleted under its users must not come back as an empty database.
    if not folder.users.is_held() or folder.gate.is_deleted() or not folder.cluster.exists():
        server.stop()
        folder.keeper.write("")
    elif not server.is_healthy():
        server.restart()


if __name__ == "__main__":
    keep(sys.argv[1])
