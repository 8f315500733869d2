import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from turnledger.domain.errors import SetupError
from turnledger.journal import embedded_server
from turnledger.journal.embedded import embedded_postgres, postgres_bin

USER = """
import sys
from pathlib import Path
from turnledger.journal.embedded import embedded_postgres
with embedded_postgres(Path(sys.argv[1])) as url:
    print(url, flush=True)
    sys.stdin.read()
"""


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def eventually(condition):
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        with suppress(psycopg.OperationalError):
            if condition():
                return True
        time.sleep(0.02)
    return False


def running(data_dir):
    """The postmaster, initdb and the keeper all name the folder in their arguments."""
    folder = str(data_dir.resolve() / "postgres")
    return [p for p in psutil.process_iter(["cmdline"]) if folder in " ".join(p.info["cmdline"] or [])]


def postmaster(data_dir):
    return psutil.Process(int((data_dir / "postgres/cluster/postmaster.pid").read_bytes().split()[0]))


def socket_dir(url):
    return Path(conninfo_to_dict(url)["host"])


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("template")
    with embedded_postgres(data_dir) as url:
        sql(url, "CREATE TABLE notes AS SELECT 'kept' AS note")
    return data_dir


@pytest.fixture
def data_dir(template, tmp_path):
    path = shutil.copytree(template, tmp_path / "data")
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def start_user():
    users = []

    def start(data_dir, prefix=()):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*prefix, sys.executable, "-c", USER, data_dir]
        users.append(subprocess.Popen(command, text=True, start_new_session=True, **pipes))
        return users[-1]

    yield start
    for user in users:
        with user:
            user.kill()


def test_the_server_is_durable_private_and_utf8(data_dir):
    with embedded_postgres(data_dir) as url:
        expected = {"fsync": "on", "synchronous_commit": "on", "server_encoding": "UTF8"}
        expected |= {"listen_addresses": "", "max_connections": "200"}
        assert {name: sql(url, f"SHOW {name}") for name in expected} == expected
        assert sql(url, "SELECT lower('É')") == "é"
        assert mode(socket_dir(url)) == mode(data_dir / "postgres") == 0o700
        dump = subprocess.run([postgres_bin("pg_dump"), url], capture_output=True, text=True, check=True)
        assert "kept" in dump.stdout
    assert running(data_dir) == []
    assert not socket_dir(url).exists()


def test_any_path_works_and_no_other_folder_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("PGDATA", str(tmp_path / "elsewhere"))
    parent = tmp_path / ("long " * 30) / 'Zoë\'s "data", $HOME 100%'
    parent.mkdir(parents=True, mode=0o700)
    subprocess.run(["git", "init", "-q", parent], check=True)
    modes = {path: mode(path) for path in (parent, *parent.parents)}
    monkeypatch.chdir(parent)
    with embedded_postgres(Path(".turnledger")) as first:
        sql(first, "CREATE TABLE notes AS SELECT 'é' AS note")
    with embedded_postgres(parent / ".turnledger") as second:
        assert (second, sql(second, "SELECT note FROM notes")) == (first, "é")
    assert {path: mode(path) for path in modes} == modes
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_a_folder_that_was_there_keeps_its_mode_and_its_files_in_git(data_dir):
    data_dir.chmod(0o755)
    (data_dir / "mine.txt").touch()
    subprocess.run(["git", "init", "-q", data_dir], check=True)
    with embedded_postgres(data_dir):
        assert subprocess.check_output(["git", "status", "--porcelain"], cwd=data_dir) == b"?? mine.txt\n"
    assert mode(data_dir) == 0o755


def test_the_server_runs_where_user_namespaces_are_barred(data_dir, monkeypatch):
    with monkeypatch.context() as barred:
        barred.setattr(embedded_server, "IN_USER_NAMESPACE", ("false",))
        with embedded_postgres(data_dir) as url:
            assert postmaster(data_dir).uids().real != 0
            sql(url, "UPDATE notes SET note = 'changed'")
    with embedded_postgres(data_dir) as url:
        assert sql(url, "SELECT note FROM notes") == "changed"


def test_a_user_that_postgres_cannot_run_as_is_told_what_to_do(tmp_path, monkeypatch):
    def unknown(user):
        raise KeyError(user)

    monkeypatch.setattr(embedded_server.pwd, "getpwuid", unknown)
    monkeypatch.setattr(embedded_server, "IN_USER_NAMESPACE", ("false",))
    monkeypatch.setattr(embedded_server, "AS_NOBODY", ("no-such-program",))
    with pytest.raises(SetupError, match=r"ordinary user.*--database-url"), embedded_postgres(tmp_path):
        pass
    assert running(tmp_path) == []


def test_racing_first_users_share_one_server_until_the_last_leaves(tmp_path, start_user):
    users = [start_user(tmp_path) for _ in range(3)]
    (url,) = {user.stdout.readline().strip() for user in users}
    started = sql(url, "SELECT pg_postmaster_start_time()")
    with embedded_postgres(tmp_path) as outer:
        with embedded_postgres(tmp_path) as inner:
            assert outer == inner == url
        for user in users:
            assert user.communicate() == ("", "")
        assert sql(url, "SELECT pg_postmaster_start_time()") == started
    assert running(tmp_path) == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name)
def test_the_server_stops_however_its_last_user_ends(data_dir, start_user, ending):
    first, last = start_user(data_dir), start_user(data_dir)
    (url,) = {user.stdout.readline().strip() for user in (first, last)}
    os.killpg(first.pid, ending)
    first.wait()
    assert sql(url, "SELECT note FROM notes, pg_sleep(0.2)") == "kept"
    assert len(running(data_dir)) == 2
    os.killpg(last.pid, ending)
    assert eventually(lambda: running(data_dir) == [])
    assert not socket_dir(url).exists()


def test_a_killed_server_comes_back_with_its_commits_even_past_a_busy_backend(data_dir):
    with embedded_postgres(data_dir) as url, closing(psycopg.connect(url)) as busy:
        sql(url, "UPDATE notes SET note = 'committed'")
        busy.pgconn.send_query(b"DO $$ BEGIN LOOP END LOOP; END $$")
        assert eventually(lambda: sql(url, "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'DO%'"))
        killed = postmaster(data_dir)
        killed.kill()
        assert eventually(lambda: postmaster_changed(url, data_dir, killed))
        assert sql(url, "SELECT note FROM notes") == "committed"
    assert running(data_dir) == []


def postmaster_changed(url, data_dir, old):
    return sql(url, "SELECT 1") and postmaster(data_dir).pid != old.pid


def test_the_next_start_recovers_after_everything_was_killed(data_dir, start_user):
    user = start_user(data_dir)
    url = user.stdout.readline().strip()
    sql(url, "UPDATE notes SET note = 'committed'")
    server = postmaster(data_dir)
    (keeper,) = set(running(data_dir)) - {server}
    for process in (keeper, user, server):
        process.kill()
    user.wait()
    # After a reboot, the dead server's id may belong to any program.
    pid_file = data_dir / "postgres/cluster/postmaster.pid"
    pid_file.write_text(pid_file.read_text().replace(str(server.pid), str(os.getpid()), 1))
    (data_dir / "postgres/server.lock").write_text(str(os.getpid()))
    with embedded_postgres(data_dir) as again:
        assert (again, sql(again, "SELECT note FROM notes")) == (url, "committed")


def test_a_deleted_socket_comes_back(data_dir):
    with embedded_postgres(data_dir) as url:
        (socket_dir(url) / ".s.PGSQL.5432").unlink()
        assert eventually(lambda: sql(url, "SELECT note FROM notes") == "kept")


def test_a_moved_folder_stops_the_server_and_is_not_replaced_by_an_empty_one(data_dir):
    with embedded_postgres(data_dir):
        (data_dir / "postgres/cluster").rename(data_dir / "moved")
        assert eventually(lambda: running(data_dir) == [])
        assert not (data_dir / "postgres/cluster").exists()


def test_a_copy_of_the_folder_is_a_separate_database(template, data_dir):
    with embedded_postgres(template) as original, embedded_postgres(data_dir) as copy:
        sql(copy, "UPDATE notes SET note = 'copy'")
        assert sql(original, "SELECT note FROM notes") == "kept"


@pytest.mark.parametrize("kind", ["open folder", "link"])
def test_a_socket_folder_made_by_someone_else_is_not_used(data_dir, tmp_path, kind):
    with embedded_postgres(data_dir) as url:
        taken = socket_dir(url)
    if kind == "link":
        taken.symlink_to(tmp_path)
    else:
        taken.mkdir()
        taken.chmod(0o777)
    try:
        with embedded_postgres(data_dir) as url:
            assert socket_dir(url) != taken
            assert sql(url, "SELECT note FROM notes") == "kept"
    finally:
        taken.unlink() if kind == "link" else taken.rmdir()


def test_an_interrupted_first_start_does_not_spoil_the_folder(tmp_path, start_user):
    user = start_user(tmp_path)
    assert eventually((tmp_path / "postgres/cluster.new/PG_VERSION").exists)
    for process in (user, *running(tmp_path)):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    user.wait()
    assert not (tmp_path / "postgres/cluster").exists()
    with embedded_postgres(tmp_path) as url:
        assert sql(url, "SELECT 1") == 1


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("PG_VERSION", "16\n", "data of PostgreSQL '16'.*runs PostgreSQL 18"),
        ("postgresql.conf", "nonsense = on\n", "(?s)could not start.*nonsense"),
    ],
)
def test_a_cluster_that_cannot_start_is_explained_and_kept(data_dir, file, content, message):
    path = data_dir / "postgres/cluster" / file
    original = path.read_text()
    path.write_text(content)
    with pytest.raises(SetupError, match=message), embedded_postgres(data_dir):
        pass
    assert running(data_dir) == []
    path.write_text(original)
    with embedded_postgres(data_dir) as url:
        assert sql(url, "SELECT note FROM notes") == "kept"


def test_an_unwritable_folder_is_refused(tmp_path, start_user):
    tmp_path.chmod(0o500)
    powerless = ("setpriv", "--inh-caps=-all", "--bounding-set=-all") if os.geteuid() == 0 else ()
    _, errors = start_user(tmp_path / "data", powerless).communicate()
    assert "SetupError: Cannot use the data folder" in errors
    assert "Permission denied" in errors


def test_other_peoples_files_are_not_taken_for_a_data_folder(tmp_path):
    theirs = tmp_path / "postgres" / "init.sql"
    theirs.parent.mkdir()
    theirs.touch()
    with pytest.raises(SetupError, match="not turnledger's"), embedded_postgres(tmp_path):
        pass
    with pytest.raises(SetupError, match="Cannot use the data folder"), embedded_postgres(theirs):
        pass
    assert list(theirs.parent.iterdir()) == [theirs]


def test_a_missing_program_is_named():
    with pytest.raises(SetupError, match="pg_nothing is not installed"):
        postgres_bin("pg_nothing")
