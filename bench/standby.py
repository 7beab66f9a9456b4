"""A streaming standby of the private server."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bench.clients import Session, call, psql
from bench.harness import DATABASE, Bench

PORT = 5433


class Standby:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def control(self, *arguments: str) -> None:
        call("pg_ctl", "-D", str(self.directory), "-t", "600", *arguments)

    def connect(self) -> Session:
        return psql(f"dbname={DATABASE} port={PORT}")

    def catch_up(self, bench: Bench) -> None:
        position = bench.sql.run("CHECKPOINT; SELECT pg_current_wal_flush_lsn()")
        with closing(self.connect()) as session:
            while session.run(f"SELECT pg_last_wal_replay_lsn() >= '{position}'") != "t":
                time.sleep(0.02)


@contextmanager
def standby_server(bench: Bench) -> Iterator[Standby]:
    """It has the primary's settings, and its socket is beside the primary's."""
    primary = Path(os.environ["THROWAWAY_PGDATA"])
    standby = Standby(primary.with_name("standby"))
    try:
        call("pg_basebackup", "--pgdata", str(standby.directory), "--write-recovery-conf",
             "--checkpoint=fast", "--no-sync", "--no-manifest")
        call("chown", "-R", f"--reference={primary}", str(standby.directory))
        standby.control("start", "-o", " ".join((f"-p {PORT}", *bench.options)))
        standby.catch_up(bench)
        yield standby
    finally:
        if (standby.directory / "postmaster.pid").exists():
            standby.control("stop", "-m", "immediate")
        shutil.rmtree(standby.directory, ignore_errors=True)
