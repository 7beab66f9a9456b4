"""A store against Flink's keyed state.  Flink makes it durable only every ten seconds."""

from collections.abc import Iterator

from bench.counters import STORE, live_add, random_events, short_memory
from bench.flink import event_key, flink_job, needs_flink
from bench.harness import Bench, Result, Side, Workload
from bench.inputs import BATCH, in_batches


def rocksdb(bench: Bench) -> Iterator[Result]:
    """Flink has its default memory, which holds all of this state."""
    keys, events = bench.size(1_000_000), bench.size(500_000)
    key = event_key(keys)
    live = f"PERFORM {live_add(STORE.name, 'k', 'v')} FROM ({random_events(keys, key=key)}) AS e"
    first = 0

    def time_flink(number: int) -> float:
        return job.time(f"random {first + number * events} {events}") * 1000 / events

    def time_live(number: int) -> float:
        return bench.sql.time(in_batches(live, first + number * events, events)) * 1000 / events

    with short_memory(bench, keys) as multiple, flink_job("counter", "rocksdb", keys) as job:
        STORE.create(bench, keys, load_batch=max(BATCH, keys // 100))
        job.run(f"each 0 {keys}")
        flink = Side("Flink on RocksDB", time_flink, lambda: job.run(f"each 0 {keys}"), 1)
        title = f"state {multiple}, {keys:,} uniform keys"
        yield from bench.compare(f"Row trigger, {title}", STORE.side(bench, keys, events, key=key),
                                 flink, unit="us/row")
        first = bench.rounds * events
        yield from bench.compare(f"Live call, {title}",
                                 Side("ours", time_live, lambda: STORE.totals(bench)),
                                 flink, unit="us/row")


WORKLOADS: dict[str, Workload] = {"rocksdb": needs_flink(rocksdb)}
