"""A total for each key, fed by a trigger: in a store, and in the tables that it is compared to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Optional

from bench.harness import Bench, Side
from bench.inputs import BATCH, in_batches, state_table

ADD_ON_CONFLICT = "ON CONFLICT (k) DO UPDATE SET value = s.value + excluded.value"

# The keys that a transaction holds must fit in memory.
LOAD_BATCH = 1_000_000

# Spaced keys are multiples of this, which leaves room among them for new and for missing ones.
SPACING = 1000

# Multiplying by a prime, modulo any smaller number, shuffles the numbers below that one.
PRIME = 1_000_000_007

# The least memory that a bigint key with a bigint state takes.
KEY_BYTES = 48


def live_add(store: str, key: str, amount: str, options: str = "") -> str:
    return f"state_transform(keyed('{store}', {key}), {amount}, " \
        f"current({amount}) + {amount}{options})"


def scattered(number: int, keys: int) -> int:
    return number * PRIME % keys


def scattered_key(number: str, keys: int) -> str:
    """One of the spaced keys.  Numbers that are close give keys that are far apart."""
    return f"({number})::bigint * {PRIME} % {keys} * {SPACING}"


@contextmanager
def short_memory(bench: Bench, keys: int) -> Iterator[str]:
    """Gives stores a tenth of the memory that the keys need, if it can be so small, and says so."""
    megabytes = max(1, keys * KEY_BYTES // 10 // 2**20)
    with bench.restarted(f"-c stream_state.max_memory={megabytes}MB"):
        yield f"{min(10, keys * KEY_BYTES / 2**20 / megabytes):.2g} times max_memory"


def random_events(keys: int, low: str = "low", high: str = "high", key: str = "") -> str:
    """The events with these numbers, n.  Unless `key` is given, they fall at random on the keys."""
    key = key or f"(hashint8(n) & 2147483647) % {keys}"
    return f"""SELECT ({key})::bigint AS k, n % 7 + 1 AS v
        FROM (SELECT generate_series(({low})::bigint, {high}) AS n) AS numbers"""


@dataclass(frozen=True)
class Counter:
    """Rows inserted into NAME_in are added to the totals in NAME."""

    name: str
    label: str
    storage: str
    body: str
    firing: str = "FOR EACH ROW"
    timing: str = "after"

    def define(self, bench: Bench) -> None:
        bench.sql.run(f"""
            {self.storage};
            CREATE TABLE {self.name}_in (k bigint, v bigint);
            CREATE FUNCTION {self.name}_add() RETURNS trigger LANGUAGE plpgsql
                AS $$ DECLARE total bigint; BEGIN {self.body}; RETURN NEW; END $$;
            CREATE TRIGGER add {self.timing} INSERT ON {self.name}_in {self.firing}
                EXECUTE FUNCTION {self.name}_add()""")

    def create(self, bench: Bench, keys: int, load_batch: int = LOAD_BATCH) -> None:
        """Every key starts at zero, so that the timed runs see a steady state."""
        self.define(bench)
        bench.sql.run(in_batches(
            f"INSERT INTO {self.name} (k, value) SELECT generate_series(low, high), 0",
            0, keys, load_batch))

    def create_spaced(self, bench: Bench, keys: int, load_batch: int = LOAD_BATCH) -> None:
        """The keys are spaced, and each starts at its own value, so a wrong lookup shows."""
        self.define(bench)
        self.fill_spaced(bench, 0, keys, load_batch)

    def fill_spaced(self, bench: Bench, first: int, end: int, load_batch: int = LOAD_BATCH) -> None:
        bench.sql.run(in_batches(f"""
            INSERT INTO {self.name} (k, value) SELECT k, k FROM (
                SELECT generate_series(low::bigint, high) * {SPACING} AS k) AS spaced""",
                                 first, end - first, load_batch))

    def add(self, key: str, amount: str) -> str:
        """A PL/pgSQL statement that does what the row trigger would for one event."""
        body = self.body.replace("total :=", "PERFORM")
        return body.replace("NEW.k", f"({key})").replace("NEW.v", f"({amount})")

    def feed(self, bench: Bench, keys: int, first: int, count: int, size: int = BATCH,
             key: str = "") -> float:
        bench.sql.run(f"TRUNCATE {self.name}_in")
        insert = f"INSERT INTO {self.name}_in {random_events(keys, key=key)}"
        return bench.sql.time(in_batches(insert, first, count, size))

    def totals(self, bench: Bench) -> str:
        return bench.sql.run(f"SELECT sum((k % 97 + 1) * value) FROM {self.name}")

    def side(self, bench: Bench, keys: int, count: int, target: Optional[float] = None,
             key: str = "") -> Side:
        """Costs are microseconds a row."""
        def run(number: int) -> float:
            return self.feed(bench, keys, number * count, count, key=key) * 1000 / count

        return Side(self.label, run, lambda: self.totals(bench), target)


def store_counter(name: str) -> Counter:
    return Counter(
        name, "store",
        f"SELECT stream_state.create_store('{name}', key => 'k bigint', value => 'bigint')",
        f"total := {live_add(name, 'NEW.k', 'NEW.v')}")


STORE = store_counter("totals")

UPSERT = Counter(
    "upserted", "row trigger with an upsert",
    state_table("upserted", "k bigint", "k", "value bigint"),
    f"INSERT INTO upserted AS s VALUES (NEW.k, NEW.v) {ADD_ON_CONFLICT}")

GROUPED_UPSERT = Counter(
    "grouped", "statement trigger, grouped upsert",
    state_table("grouped", "k bigint", "k", "value bigint"),
    f"INSERT INTO grouped AS s SELECT k, sum(v) FROM added GROUP BY k {ADD_ON_CONFLICT}",
    "REFERENCING NEW TABLE AS added FOR EACH STATEMENT")

# A store whose keys are due a month after their event time, and that the worker leaves alone.
EXPIRING_STORE = """SELECT stream_state.create_store('expiring', key => 'k bigint',
    value => 'bigint', ttl => '30 days', clock => 'event')"""
SWEEP_OLD_KEYS = "SELECT stream_state.sweep('expiring', as_of => '2021-01-01')"


def add_old_keys(keys: int) -> str:
    """Gives the expiring store the keys from zero up, each at 1 and long overdue."""
    call = live_add("expiring", "n", "1::bigint", ", event_time => timestamptz '2020-01-01'")
    return in_batches(f"PERFORM {call} FROM generate_series(low::bigint, high) AS n", 0, keys)
