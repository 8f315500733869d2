"""What a benchmark reads from the database and from the machine."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import psycopg

from turnledger.journal.embedded import embedded_postgres
from turnledger.journal.scratch import scratch_database


@contextmanager
def server(dsn: str | None) -> Iterator[str]:
    """The given server, or else a throwaway embedded one."""
    with ExitStack() as stack:
        yield dsn or stack.enter_context(embedded_postgres(Path(stack.enter_context(TemporaryDirectory()))))


@contextmanager
def database(dsn: str | None) -> Iterator[str]:
    with server(dsn) as found, scratch_database(found) as url:
        yield url


def row(url: str, query: str) -> tuple[Any, ...]:
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(query.encode()).fetchall()[0]


def log_position(url: str) -> tuple[int, int]:
    """Bytes of write-ahead log, and writing transactions, so far."""
    wal, xid = row(url, "SELECT pg_current_wal_lsn() - '0/0', pg_snapshot_xmax(pg_current_snapshot())::text")
    return int(wal), int(xid)


def live_bytes(url: str) -> int:
    """Every table with its indexes, after dead rows are squeezed out."""
    with psycopg.connect(url, autocommit=True) as connection:
        for (table,) in connection.execute(
            "SELECT relid::regclass::text FROM pg_stat_user_tables"
        ).fetchall():
            connection.execute(f"VACUUM FULL {table}".encode())
    return int(row(url, "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")[0])


def family(url: str) -> dict[str, list[psutil.Process]]:
    """This run's processes by role. PostgreSQL's are found only if it runs on this machine."""
    me = psutil.Process()
    children = me.children(recursive=True)
    hosts = [child for child in children if _name(child).startswith("ray::RayHost")]
    with psycopg.connect(url) as connection:
        pids = [pid for (pid,) in connection.execute("SELECT pid FROM pg_stat_activity")]
    postgres = [p for p in psutil.process_iter() if p.pid in pids and _name(p).startswith("postgres")]
    others = [child for child in children if child not in hosts + postgres]
    return {"client": [me], "hosts": hosts, "postgres": postgres, "other": others}


@contextmanager
def client_on_its_own_core(url: str) -> Iterator[None]:
    """The hosts, Ray and a local PostgreSQL get the other cores, so making load takes nothing from them."""
    cores, roles = sorted(os.sched_getaffinity(0)), family(url)

    def pin(client: list[int], servers: list[int]) -> None:
        for role, processes in roles.items():
            for process in processes:
                with suppress(psutil.Error, ProcessLookupError):
                    for thread in process.threads():
                        os.sched_setaffinity(thread.id, client if role == "client" else servers)

    pin(cores[:1], cores[1:])
    try:
        yield
    finally:
        pin(cores, cores)


def _name(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def cpu_seconds(url: str) -> dict[str, float]:
    """CPU time so far, by role, and that of the whole machine."""
    used = {role: sum(map(_cpu, processes)) for role, processes in family(url).items()}
    times = psutil.cpu_times()
    return used | {"machine": sum(times) - times.idle - getattr(times, "iowait", 0)}


def _cpu(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return float(sum(process.cpu_times()[:2]))
    return 0


def hardware() -> str:
    return f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB"
