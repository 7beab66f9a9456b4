"""Reading a store beside writers, under an old snapshot and on a standby, against a table."""

from collections.abc import Iterator
from contextlib import closing
from statistics import median
from typing import Optional

from bench.clients import psql
from bench.counters import STORE, UPSERT, Counter, scattered_key
from bench.harness import DATABASE, Bench, Result, Side, Workload
from bench.lookups import Reader, situations, writing
from bench.processes import memory_bytes

KEYS = 3_000_000
SLOW_MS = 10
WORK_MEM_MB = 4
SPARE_MB = 4


def lookups(bench: Bench, keys: int) -> Iterator[Result]:
    store, table = Reader(bench, STORE, keys), Reader(bench, UPSERT, keys)
    for title, situation in situations(bench):
        [typical] = bench.compare(f"Median lookup {title}, {keys:,} keys",
                                  store.side("ours", situation),
                                  table.side("table", situation, 1 / 3), unit="us")
        yield typical
        yield Result.of_costs(
            f"Slowest lookup {title}", f"the table's, or {SLOW_MS} ms if that is more",
            (median(store.worst), max(median(table.worst), SLOW_MS)), "ms", 1, typical.workers)


def beside_writer(bench: Bench, title: str, query: str, keys: int, wanted: int) -> Iterator[Result]:
    """The writer moves amounts between the wanted keys, so their sum is the same in any snapshot.

    Each run has a new backend, whose peak address space bounds the memory that it has allocated.
    """
    peaks: dict[str, list[float]] = {}

    def side(name: str, counter: Counter, target: Optional[float] = None) -> Side:
        giver, taker = (scattered_key(f"(low + {step}) % {wanted}", keys) for step in (0, 1))
        answers = set()

        def run(_: int) -> float:
            with closing(psql(DATABASE)) as session, writing(
                    f"{counter.add(giver, '-1::bigint')}; {counter.add(taker, '1::bigint')}"):
                pid = session.run(f"SET work_mem = '{WORK_MEM_MB}MB'; SELECT pg_backend_pid()")
                size = memory_bytes(pid, "VmSize")
                answers.add(session.run(query.format(counter.name)))
                cost = session.time(query.format(counter.name))
                peaks.setdefault(name, []).append((memory_bytes(pid, "VmPeak") - size) / 2**20)
            return cost

        return Side(name, run, lambda: ", ".join(sorted(answers)), target)

    [speed] = bench.compare(f"{title} beside a writer, {keys:,} keys", side("ours", STORE),
                            side("table", UPSERT, 0.5), noisy=True)
    yield speed
    yield Result.of_costs(f"{title} beside a writer, the backend's peak memory",
                          f"work_mem and {SPARE_MB} MB",
                          (max(peaks["ours"]), WORK_MEM_MB + SPARE_MB), "MB", 1, speed.workers)


def against_table(bench: Bench) -> Iterator[Result]:
    keys, wanted = bench.size(KEYS), bench.size(3000, 2)
    for counter in (STORE, UPSERT):
        counter.create_spaced(bench, keys)
    bench.sql.run(f"""
        CREATE TABLE wanted AS
            SELECT {scattered_key("n", keys)} AS k FROM generate_series(0, {wanted - 1}) AS n;
        VACUUM ANALYZE wanted, {UPSERT.name}""")
    yield from lookups(bench, keys)
    yield from beside_writer(bench, f"Join of {wanted:,} keys",
                             "SELECT count(*), sum(value) FROM wanted JOIN {} USING (k)",
                             keys, wanted)
    yield from beside_writer(bench, "count(*)", "SELECT count(*) FROM {}", keys, wanted)


WORKLOADS: dict[str, Workload] = {"against_table": against_table}
