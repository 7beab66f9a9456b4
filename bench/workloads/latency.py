"""One-row transactions while another connection grows, compacts and sweeps the same store.

Transactions are due at a fixed rate and timed from when they were due, so a stall counts against
every transaction that it delays.  The baseline is a table that is filled, vacuumed and emptied.
The worker's merges are compared with the VACUUM that a table needs after the same changes.
"""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from itertools import product

from bench.clients import Session, psql
from bench.counters import (ADD_ON_CONFLICT, EXPIRING_STORE, STORE, SWEEP_OLD_KEYS, UPSERT,
                            add_old_keys, live_add)
from bench.harness import DATABASE, Bench, Result, Workload, check_answer
from bench.inputs import in_batches, state_table

RATE = 2000
PERCENTILES = (99, 99.9)

# The latencies during the work, in milliseconds, and how many transactions there were in all.
Probes = tuple[list[float], int]


def probe_until(session: Session, statement: str, wait: Callable[[], float]) -> Probes:
    """Runs a prepared statement on keys of its own, for as long as some work goes on.

    `wait` returns the time at which that work ended, which it may find out only later.
    """
    latencies: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(wait)
        due = start = time.perf_counter()
        while not latencies or not work.done() or due < work.result():
            time.sleep(max(0, due - time.perf_counter()))
            session.run(f"EXECUTE {statement}({-1 - len(latencies) % 1000})")
            latencies.append((time.perf_counter() - due) * 1000)
            due += 1 / RATE
    return latencies[:max(1, math.ceil((work.result() - start) * RATE))], len(latencies)


def probe_during(session: Session, statement: str, background: str) -> Probes:
    with closing(psql(DATABASE)) as other:
        other.run("SELECT 1")
        return probe_until(session, statement,
                           lambda: (other.run(background), time.perf_counter())[1])


def percentile(values: list[float], percent: float) -> float:
    return sorted(values)[int(len(values) * percent / 100)]


def under_upkeep(bench: Bench) -> Iterator[Result]:
    keys = bench.size(1_000_000)
    bench.sql.run(f"""
        {EXPIRING_STORE};
        {state_table("plain", "k bigint", "k", "value bigint, updated_at timestamptz")}
        PREPARE expiring(bigint) AS
            SELECT {live_add("expiring", "$1", "1::bigint", ", event_time => now()")};
        PREPARE plain(bigint) AS INSERT INTO plain AS s VALUES ($1, 1, now())
            {ADD_ON_CONFLICT}, updated_at = now() RETURNING value""")
    fill = "INSERT INTO plain SELECT generate_series(low, high), 1, '2020-01-01'"
    phases = {
        "grows": {"expiring": add_old_keys(keys), "plain": in_batches(fill, 0, keys)},
        "is compacted": {"expiring": "SELECT stream_state.compact('expiring')",
                         "plain": "VACUUM plain"},
        "is swept": {"expiring": SWEEP_OLD_KEYS,
                     "plain": "DELETE FROM plain WHERE updated_at < '2021-01-01'"},
    }
    latencies = {side: {phase: list[float]() for phase in phases} for side in ("expiring", "plain")}
    sent = dict.fromkeys(latencies, 0)
    with bench.worker_share() as share:
        for _, side, phase in product(range(bench.rounds), latencies, phases):
            with share.our_turn() if side == "expiring" else nullcontext():
                during, count = probe_during(bench.sql, side, phases[phase][side])
            latencies[side][phase] += during
            sent[side] += count
    for side, count in sent.items():
        check_answer(f"events in {side}", bench.sql.run(f"SELECT sum(value) FROM {side}"), count)
    for phase in phases:
        for percent in PERCENTILES:
            ours, theirs = (percentile(side[phase], percent) for side in latencies.values())
            yield Result.of_costs(f"{percent}th percentile while a {keys:,}-key store {phase}",
                                  "upsert into a table", (ours, theirs), "ms", None, share.fraction)


def during_merges(bench: Bench) -> Iterator[Result]:
    """Each round changes a third of the keys in one transaction, and then probes the aftermath."""
    keys = bench.size(3_000_000, 3)
    for counter in (STORE, UPSERT):
        counter.create(bench, keys)
    bench.sql.run(f"""
        ALTER TABLE {UPSERT.name} SET (autovacuum_enabled = off);
        VACUUM {UPSERT.name};
        PREPARE {STORE.name}(bigint) AS SELECT {live_add(STORE.name, "$1", "1::bigint")};
        PREPARE {UPSERT.name}(bigint) AS INSERT INTO {UPSERT.name} AS s VALUES ($1, 1)
            {ADD_ON_CONFLICT} RETURNING value""")
    probes: dict[str, list[Probes]] = {STORE.name: [], UPSERT.name: []}
    with bench.worker_share() as share:
        for number, name in product(range(bench.rounds), probes):
            bench.sql.run(
                f"UPDATE {name} SET value = value + 1 WHERE k >= 0 AND k % 3 = {number % 3}")
            if name == UPSERT.name:
                probes[name].append(probe_during(bench.sql, name, f"VACUUM {name}"))
            else:
                probes[name].append(probe_until(bench.sql, name, bench.workers.await_work))
    for name, rounds in probes.items():
        check_answer(f"events in {name}", bench.sql.run(f"SELECT sum(value) FROM {name}"),
                     sum(keys // 3 + count for _, count in rounds))
    ours, theirs = ([latency for during, _ in rounds for latency in during]
                    for rounds in probes.values())
    for percent, target in zip(PERCENTILES, (None, 1)):
        yield Result.of_costs(f"{percent}th percentile while a {keys:,}-key store is merged",
                              "upsert into a table during VACUUM",
                              (percentile(ours, percent), percentile(theirs, percent)), "ms",
                              target, share.cpu * RATE / len(ours))


WORKLOADS: dict[str, Workload] = {"under_upkeep": under_upkeep, "during_merges": during_merges}
