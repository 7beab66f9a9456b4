"""Durable stores against state tables: triggers, WAL, an old snapshot, loading and sweeping."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Optional

from bench.clients import call, pgbench, psql
from bench.counters import (EXPIRING_STORE, GROUPED_UPSERT, STORE, SWEEP_OLD_KEYS, UPSERT, Counter,
                            add_old_keys, live_add, random_events, store_counter)
from bench.harness import DATABASE, Bench, Result, Side, Workload, check_answer
from bench.inputs import checksum, in_batches, state_table

MILLION = 1_000_000


def batches(full_keys: int, full_events: int, targets: tuple[float, float], bench: Bench,
            ) -> Iterator[Result]:
    """A round rewrites every key twice or more, so the worker compacts as it runs."""
    keys, events = bench.size(full_keys), bench.size(full_events)
    for counter in (STORE, UPSERT, GROUPED_UPSERT):
        counter.create(bench, keys)
    yield from bench.compare(
        f"Row trigger, 1,000 rows a transaction, {keys:,} keys", STORE.side(bench, keys, events),
        UPSERT.side(bench, keys, events, targets[0]),
        GROUPED_UPSERT.side(bench, keys, events, targets[1]), unit="us/row")


def retries(bench: Bench) -> Iterator[Result]:
    """Every tenth row repeats the one before it."""
    keys, events = bench.size(10_000), bench.size(MILLION // 2, 10)

    def side(timing: str, target: Optional[float] = None) -> Side:
        counter = replace(store_counter(f"{timing}_retries"), timing=timing)
        table = f"{counter.name}_in"
        counter.create(bench, keys)
        bench.sql.run(f"ALTER TABLE {table} ADD id bigint PRIMARY KEY")
        insert = in_batches(f"""
            INSERT INTO {table} SELECT (hashint8(id) & 2147483647) % {keys}, id % 7 + 1, id
            FROM (SELECT n - (n % 10) / 9 AS id FROM generate_series(low, high) AS n) AS sent
            ON CONFLICT DO NOTHING""", 0, events)

        def run(_: int) -> float:
            bench.sql.run(f"TRUNCATE {table}")
            return bench.sql.time(insert) * 1000 / events

        return Side(f"the same in an {timing.upper()} trigger", run, lambda: counter.totals(bench),
                    target)

    yield from bench.compare("BEFORE trigger under ON CONFLICT DO NOTHING, 10% retries",
                             side("before"), side("after", 1), unit="us/row")


def single_rows(bench: Bench) -> Iterator[Result]:
    keys = bench.size(MILLION)

    def side(counter: Counter, clients: int, transactions: int) -> Side:
        script = f"\\set k random(0, {keys - 1})\nINSERT INTO {counter.name}_in VALUES (:k, 1)"
        return Side(
            counter.label,
            lambda number: pgbench(DATABASE, f"-c{clients}", f"-t{transactions // clients}",
                                   f"--random-seed={number + 1}", script=script),
            lambda: counter.totals(bench), 1)

    STORE.create(bench, keys)
    UPSERT.create(bench, keys)
    for synchronous, transactions in (("off", bench.size(8000, 8)), ("on", bench.size(1600, 8))):
        bench.sql.run(f"ALTER DATABASE {DATABASE} SET synchronous_commit = {synchronous}")
        for clients in (1, 8):
            yield from bench.compare(
                f"One row a transaction, {clients} at once, synchronous_commit {synchronous}",
                side(STORE, clients, transactions), side(UPSERT, clients, transactions),
                unit="us", noisy=True)


def wal_written(bench: Bench, sql: str) -> tuple[float, float]:
    """The bytes of WAL that a statement causes, the workers' included, and their share of CPU."""
    with bench.worker_share() as share:
        start = bench.sql.run("SELECT pg_current_wal_insert_lsn()")
        with share.our_turn():
            bench.sql.run(sql)
        time.sleep(min(2 * bench.scale, 2))  # for a merge that is due, but rests
        bench.workers.await_work()
    return float(bench.sql.run(f"SELECT pg_current_wal_insert_lsn() - '{start}'")), share.fraction


def wal(bench: Bench) -> Iterator[Result]:
    """All WAL written while each side runs, the worker's included, less that of the bare rows."""
    keys, events = bench.size(MILLION), bench.size(2 * MILLION)

    def insert(table: str) -> tuple[float, float]:
        return wal_written(
            bench, in_batches(f"INSERT INTO {table} {random_events(keys)}", 0, events))

    def feed(counter: Counter) -> tuple[float, float]:
        # The seeding follows the checkpoint, so the table is spared its full-page images.
        bench.sql.run("CHECKPOINT")
        counter.create(bench, keys)
        return insert(f"{counter.name}_in")

    bench.sql.run("CREATE TABLE bare (k bigint, v bigint)")
    (bare, _), (ours, workers), (theirs, _) = insert("bare"), feed(STORE), feed(UPSERT)
    check_answer("WAL", STORE.totals(bench), UPSERT.totals(bench))
    yield Result.of_costs(f"WAL written for state, {keys:,} keys", UPSERT.label,
                          ((ours - bare) / events, (theirs - bare) / events), "B/row", 3, workers)


def large_states(bench: Bench) -> Iterator[Result]:
    """Each transaction changes a few bytes of 1 MB of text.  Both sides compress by default."""
    updates = bench.size(100, 2)
    document = """(SELECT left(string_agg(format(
            '{"sensor": "hall-%s", "status": "running", "unit": "celsius", "reading": %s}',
            n % 10, hashint4(n) & 63), ', '), 1 << 20) FROM generate_series(1, 20000) AS n)"""
    change = "overlay({} PLACING to_char(low, '00000000') FROM 1)"
    for title, keys in (("one hot key", 1), (f"{updates // 2} keys", updates // 2)):
        bench.start_afresh()
        bench.sql.run(f"""
            CHECKPOINT;
            SELECT stream_state.create_store('stored', key => 'k int', value => 'text');
            {state_table("plain", "k int", "k", "value text")}
            INSERT INTO stored SELECT generate_series(0, {keys - 1}), {document};
            INSERT INTO plain SELECT generate_series(0, {keys - 1}), {document}""")
        live = (f"PERFORM state_transform(keyed('stored', low % {keys}), '', "
                f"{change.format('current(NULL::text)')})")
        update = f"UPDATE plain SET value = {change.format('value')} WHERE k = low % {keys}"
        ours, workers = wal_written(bench, in_batches(live, 0, updates, 1))
        theirs, _ = wal_written(bench, in_batches(update, 0, updates, 1))
        check_answer("large states", *(bench.sql.run(checksum(f"(SELECT k, value FROM {name})"))
                                       for name in ("stored", "plain")))
        yield Result.of_costs(f"WAL for a compressible 1 MB state, {title}", "table",
                              (ours / updates / 1024, theirs / updates / 1024), "kB/change",
                              1 / 1.5, workers)


def old_snapshot(bench: Bench) -> Iterator[Result]:
    keys, events = 100, bench.size(50_000)

    def side(name: str, counter: Counter, snapshot: bool, target: Optional[float]) -> Side:
        answers = []

        def run(_: int) -> float:
            bench.start_afresh()
            counter.create(bench, keys)
            with closing(psql(DATABASE)) as reader:
                if snapshot:
                    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
                cost = counter.feed(bench, keys, 0, events, size=10)
            answers.append(counter.totals(bench))
            return cost * 1000 / events

        return Side(name, run, answers.pop, target)

    yield from bench.compare(
        "100 hot keys under an old snapshot", side("ours", STORE, True, None),
        side("the store with no old snapshot", STORE, False, 1),
        side(UPSERT.label, UPSERT, True, 1), unit="us/row")


def against_rate(workload: str, seconds: list[float], keys: int, cpu: float) -> Result:
    return Result.of_costs(f"{workload}, {keys:,} keys", "2M keys a second",
                           (median(seconds) * 1e9 / keys, 500), "ns/key", 1, cpu / sum(seconds))


def load(bench: Bench) -> Iterator[Result]:
    """Counts from the postmaster's start until every key is in memory."""
    keys = bench.size(4 * MILLION)
    STORE.create(bench, keys)
    seconds = []
    with bench.worker_share() as share:
        for number in range(1, bench.rounds + 1):
            bench.restart()
            total = bench.sql.run(f"SELECT {live_add(STORE.name, str(keys - 1), '1::bigint')}")
            bench.await_answer("SELECT keys_in_memory FROM stream_state.stats", keys)
            seconds.append(float(bench.sql.run(
                "SELECT extract(epoch FROM now() - pg_postmaster_start_time())")))
            check_answer("the last key after a restart", total, number)
    check_answer("keys loaded", bench.sql.run(f"SELECT count(*) FROM {STORE.name}"), keys)
    yield against_rate("Restart and load", seconds, keys, share.cpu)


def sweep(bench: Bench) -> Iterator[Result]:
    keys = bench.size(MILLION)
    bench.sql.run(EXPIRING_STORE)
    shares = []
    for _ in range(bench.rounds):
        bench.sql.run(add_old_keys(keys))
        with bench.worker_share() as share:
            with share.our_turn():
                check_answer("keys swept", bench.sql.run(SWEEP_OLD_KEYS), keys)
            bench.workers.await_work()
        shares.append(share)
    yield against_rate("Sweep", [share.elapsed for share in shares], keys,
                       sum(share.cpu for share in shares))


def overhead(bench: Bench) -> Iterator[Result]:
    call("pgbench", "--initialize", "--quiet", DATABASE)

    def side(name: str, libraries: str) -> Side:
        def run(_: int) -> float:
            bench.restart(f"-c shared_preload_libraries={libraries}")
            return pgbench(DATABASE, "--select-only", f"-t{bench.size(30_000)}", "--random-seed=1")

        return Side(name, run, lambda: bench.sql.run("SELECT count(*) FROM pgbench_accounts"), 0.99)

    try:
        yield from bench.compare("pgbench -S, library preloaded and unused",
                                 side("ours", "stream_state"), side("no library", ""),
                                 unit="us", noisy=True)
    finally:
        bench.restart()


WORKLOADS: dict[str, Workload] = {
    "many_keys": partial(batches, MILLION, 2 * MILLION, (5, 3)),
    "few_keys": partial(batches, 10_000, MILLION // 2, (4, 2)),
    "retries": retries,
    "single_rows": single_rows,
    "wal": wal,
    "large_states": large_states,
    "old_snapshot": old_snapshot,
    "load": load,
    "sweep": sweep,
    "overhead": overhead,
}
