"""The process that restarts a dead embedded server, and stops it when its users die without leaving."""

import sys
import time
from pathlib import Path

from turnledger.domain.errors import SetupError
from turnledger.journal.embedded_folder import Folder
from turnledger.journal.embedded_server import Server


def keep(folder: Folder) -> None:
    server = Server(folder)
    # The last user to leave in order empties the keeper's file, and stops the server itself.
    while folder.keeper.read():
        time.sleep(0.05)
        if not folder.gate.try_acquire():
            continue
        if not folder.users.is_held():
            server.stop()
            # The gate stays shut until this process has gone, so that a newcomer cannot count on it.
            return
        try:
            server.ensure()
        except (SetupError, OSError) as error:
            print(f"The server did not restart: {error}".splitlines()[0], file=sys.stderr, flush=True)
            folder.gate.release()
            time.sleep(1)
        else:
            folder.gate.release()


if __name__ == "__main__":
    keep(Folder(Path(sys.argv[1])))
