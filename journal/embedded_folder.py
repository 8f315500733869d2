"""The embedded server's files: its private folder, its locks and its socket folder."""

import fcntl
import os
import secrets
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from turnledger.domain.errors import SetupError


class Lock:
    """A file lock, which the system frees however its holder ends. The file can hold a short note."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        self.release()

    def share(self) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_SH)

    def try_acquire(self) -> bool:
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_UN)

    def is_held(self) -> bool:
        if not self.try_acquire():
            return True
        self.release()
        return False

    def is_deleted(self) -> bool:
        return os.fstat(self._fd).st_nlink == 0

    def wait_until_free(self, *, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.is_held():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        return True

    @contextmanager
    def handed_over(self) -> Iterator[int]:
        """A locked descriptor for a child. The lock lasts until the child and its own children end."""
        with closing(Lock(self._path)) as lock:
            fcntl.flock(lock._fd, fcntl.LOCK_EX)
            yield lock._fd

    def read(self) -> str:
        return os.fsdecode(os.pread(self._fd, 4096, 0))

    def write(self, note: str) -> None:
        os.ftruncate(self._fd, os.pwrite(self._fd, os.fsencode(note), 0))

    def close(self) -> None:
        os.close(self._fd)


class Folder:
    """`postgres/` in the data folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cluster = path / "cluster"
        self.log = path / "server.log"
        # Joining, leaving, starting and stopping happen behind the gate. Its note names the socket folder.
        self.gate = Lock(path / "gate.lock")
        self.users = Lock(path / "users.lock")
        self.keeper = Lock(path / "keeper.lock")
        self.server = Lock(path / "server.lock")
        status = path.stat()
        self._identity = f"{status.st_dev}:{status.st_ino}"

    @classmethod
    @contextmanager
    def open(cls, data_dir: Path) -> Iterator["Folder"]:
        folder = cls(_claim(Path(data_dir).expanduser().resolve()))
        with closing(folder.gate), closing(folder.users), closing(folder.keeper), closing(folder.server):
            yield folder

    def socket_dir(self) -> Path | None:
        """The socket folder, if it exists and is ours alone."""
        path = self._recorded_socket_dir()
        return path if path and _is_private(path) else None

    def make_socket_dir(self) -> Path:
        """Keep the recorded name, so that the URL lasts, unless someone else has taken it meanwhile."""
        path = self._recorded_socket_dir()
        if path:
            with suppress(OSError):
                path.mkdir(mode=0o700)
            if _is_private(path):
                return path
        path = short_temp_dir(room=50) / f"turnledger-pg-{secrets.token_hex(8)}"
        path.mkdir(mode=0o700)
        self.gate.write(f"{self._identity} {path}")
        return path

    def remove_socket_dir(self) -> None:
        if path := self.socket_dir():
            shutil.rmtree(path, ignore_errors=True)

    def _recorded_socket_dir(self) -> Path | None:
        # A copy of the data folder must not answer on the original's socket.
        identity, _, path = self.gate.read().partition(" ")
        return Path(path) if identity == self._identity else None


def short_temp_dir(*, room: int) -> Path:
    """A temporary folder that leaves `room` bytes of the 103 that a socket's path may have."""
    preferred = tempfile.gettempdir()
    plain = preferred.isascii() and all(char.isalnum() or char in "/._-" for char in preferred)
    return Path(preferred if plain and len(preferred) + room <= 103 else "/tmp")


def _is_private(path: Path) -> bool:
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077


def _claim(data_dir: Path) -> Path:
    is_new = not data_dir.exists()
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = data_dir / "postgres"
    path.mkdir(mode=0o700, exist_ok=True)
    if path.stat().st_uid != os.geteuid():
        raise SetupError(f"{path} belongs to another user. Run as that user, or choose another --data-dir.")
    names = set(os.listdir(path))
    if names and not names & {"gate.lock", "cluster"}:
        raise SetupError(f"{path} holds files that are not turnledger's. Choose another --data-dir.")
    path.chmod(0o700)
    (path / "gate.lock").touch(mode=0o600)
    # A data folder that was there before may hold files that its owner wants in git.
    for ours in (data_dir, path) if is_new else (path,):
        if not (ours / ".gitignore").exists():
            (ours / ".gitignore").write_text("*\n")
    return path
