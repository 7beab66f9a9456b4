"""Stores that are larger than memory: triggers, the first call after a restart, and lookups."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace

from bench.clients import Session, milliseconds, psql
from bench.counters import (SPACING, STORE, UPSERT, Counter, live_add, scattered_key, short_memory,
                            store_counter)
from bench.harness import DATABASE, Bench, Result, Side, Workload, check_answer
from bench.inputs import BATCH, in_batches
from bench.lookups import Reader, situations
from bench.standby import standby_server

FIRST_CALL_MS = 100
FLAT = 0.5


def triggers(bench: Bench) -> Iterator[Result]:
    """The busy keys are scattered among the others, and so are the new ones."""
    keys, events = bench.size(3_000_000, 20), bench.size(500_000)
    noise = "(hashint8(n) & 2147483647)"
    cases = {
        "90% of events on 5% of keys": (
            scattered_key(f"{noise} % CASE n % 10 WHEN 0 THEN {keys} ELSE {keys // 20} END", keys),
            3),
        "uniform keys": (scattered_key(noise, keys), 1),
        "new keys only": (f"{scattered_key('n', keys)} + 1 + n / {keys} % {SPACING - 1}", 2),
    }
    with short_memory(bench, keys) as multiple:
        for counter in (STORE, UPSERT):
            counter.create_spaced(bench, keys, load_batch=max(BATCH, keys // 100))
        for title, (key, target) in cases.items():
            yield from bench.compare(
                f"Row trigger, state {multiple}, {title}", STORE.side(bench, keys, events, key=key),
                UPSERT.side(bench, keys, events, target, key), unit="us/row")


# Makes a server take over, and gives a new session on it.
Takeover = Callable[[Bench], AbstractContextManager[Session]]


@contextmanager
def restart(bench: Bench) -> Iterator[Session]:
    bench.restart(*bench.options)
    with closing(psql(DATABASE)) as session:
        yield session


@contextmanager
def promotion(bench: Bench) -> Iterator[Session]:
    with standby_server(bench) as standby:
        standby.control("promote")
        with closing(standby.connect()) as session:
            yield session


def first_call(bench: Bench, counter: Counter, keys: int, takeover: Takeover) -> Side:
    """The store has just had some transactions, on other keys than the call's."""
    def run(number: int) -> float:
        key = (keys // 2 + number) % keys * SPACING
        bench.sql.run(in_batches(counter.add(f"low::bigint % {keys // 4 + 1} * {SPACING}",
                                             "0::bigint"), 0, bench.size(BATCH), 1))
        call = f"SELECT {live_add(counter.name, str(key), '1::bigint')} - {key}"
        with takeover(bench) as session:
            session.run("SELECT 1")
            cost = milliseconds(lambda: gains.append(session.run(call)))
        bench.sql.run(f"UPDATE {counter.name} SET value = k WHERE k = {key}")
        return cost

    gains: list[str] = []
    return Side(f"a store of {keys:,} keys", run, lambda: " ".join(gains))


def sizes(bench: Bench) -> Iterator[Result]:
    """The server has the default max_memory, which holds the small store and not the large."""
    few, many, most = bench.size(100_000), bench.size(20_000_000), bench.size(30_000_000)
    small = store_counter("small")
    with bench.restarted("-c stream_state.max_memory=256MB"):
        small.create_spaced(bench, few)
        STORE.create_spaced(bench, many)
        for takeover in (restart, promotion):
            ours = first_call(bench, STORE, many, takeover)
            [flat] = bench.compare(f"First call after a {takeover.__name__}, {many:,} keys", ours,
                                   replace(first_call(bench, small, few, takeover), target=FLAT))
            check_answer(flat.workload, set(ours.answer().split()), {"1"})
            yield Result.of_costs(flat.workload, f"{FIRST_CALL_MS} ms",
                                  (flat.our_cost, FIRST_CALL_MS), "ms", 1)
            yield replace(flat, workers=None)

        STORE.fill_spaced(bench, many, most)
        readers = Reader(bench, STORE, most), Reader(bench, small, few)
        for title, situation in situations(bench):
            yield from bench.compare(
                f"Median lookup {title}, {most:,} keys", readers[0].side("ours", situation),
                readers[1].side(f"a store of {few:,} keys", situation, FLAT), unit="us")


WORKLOADS: dict[str, Workload] = {"triggers": triggers, "sizes": sizes}
