"""What the background workers cost when many databases each have a little for them to do."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from bench.clients import BenchError, psql
from bench.harness import Bench, Result, Workload, check_answer
from bench.processes import cpu_with_process_starts

RATE = 10
TARGET_PERCENT = 15
LATE_MS = 1200
WARM_UP = 3
SECONDS = 5

SCHEMA = """
    CREATE EXTENSION stream_state;
    CREATE TABLE ended (k bigint, expired_at timestamptz, at timestamptz DEFAULT clock_timestamp());
    SELECT stream_state.create_store('timers', key => 'k bigint', value => 'bigint', ttl => '1 s',
                                     expired_to => 'ended')"""


def in_database(name: str, sql: str) -> str:
    with closing(psql(name)) as session:
        return session.run(sql)


@contextmanager
def databases(bench: Bench, count: int) -> Iterator[list[str]]:
    names = [f"tenant_{number}" for number in range(count)]
    try:
        for name in names:
            bench.sql.run(f"CREATE DATABASE {name}")
            in_database(name, SCHEMA)
        yield names
    finally:
        for name in names:
            bench.sql.run(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def expire(bench: Bench, names: list[str], title: str) -> Iterator[Result]:
    """The states are written beforehand and dated ahead, so that only the workers run."""
    seconds = min(SECONDS, math.ceil(SECONDS * bench.scale))
    warm_up = min(WARM_UP, seconds)
    count = RATE * (warm_up + seconds)
    start = time.time() + 1 + 0.03 * len(names)
    for number, name in enumerate(names):
        in_database(name, f"""
            TRUNCATE ended;
            INSERT INTO timers SELECT n, n,
                to_timestamp({start - 1} + (n + {number / len(names)}) / {RATE})
            FROM generate_series(0, {count - 1}) AS n""")
    if time.time() > start + warm_up:
        raise BenchError("the states took too long to write")
    time.sleep(start + warm_up - time.time())
    cpu, began = cpu_with_process_starts(), time.perf_counter()
    time.sleep(seconds)
    percent = 100 * (cpu_with_process_starts() - cpu) / (time.perf_counter() - began)

    time.sleep(LATE_MS / 1000)
    latest = 0.0
    for name in names:
        with closing(psql(name)) as session:
            bench.await_answer("SELECT count(DISTINCT k) FROM ended", count, session)
            check_answer("states delivered", session.run("SELECT count(*) FROM ended"), count)
            latest = max(latest, float(session.run(f"""
                SELECT extract(epoch FROM max(at - expired_at)) * 1000 FROM ended
                WHERE k >= {RATE * warm_up}""")))
    yield Result.of_costs(f"Workers' CPU, {title}", f"{TARGET_PERCENT}% of a core",
                          (percent, TARGET_PERCENT), "%", 1)
    yield Result.of_costs(f"Latest delivery, {title}", "about a second", (latest, LATE_MS), "ms", 1)


def many_databases(bench: Bench) -> Iterator[Result]:
    """Autovacuum is off, because its processes could not be told from the workers once ended."""
    count = bench.size(100)
    title = f"{count} databases with {RATE} expiries a second each"
    options = "-c autovacuum=off", "-c synchronous_commit=on"
    with databases(bench, count) as names:
        with bench.restarted(*options):
            yield from expire(bench, names, title)
        with bench.restarted(*options, f"-c max_worker_processes={count + 8}",
                             f"-c stream_state.max_workers={count + 4}"):
            yield from expire(bench, names, "the same with a worker for each database")


WORKLOADS: dict[str, Workload] = {"many_databases": many_databases}
