"""A total for each key, fed by a trigger: in a store, and in the tables that it is compared to."""

from dataclasses import dataclass
from typing import Optional

from bench.harness import Bench, Side
from bench.inputs import BATCH, in_batches, state_table

ADD_ON_CONFLICT = "ON CONFLICT (k) DO UPDATE SET value = s.value + excluded.value"


def live_add(store: str, key: str, amount: str, options: str = "") -> str:
    return f"state_transform(keyed('{store}', {key}), {amount}, " \
        f"current({amount}) + {amount}{options})"


def random_events(keys: int, low: str = "low", high: str = "high") -> str:
    """The events with these numbers, spread at random over the keys."""
    return f"""SELECT ((hashint8(n) & 2147483647) % {keys})::bigint AS k, n % 7 + 1 AS v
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

    def create(self, bench: Bench, keys: int) -> None:
        """Every key starts at zero, so that the timed runs see a steady state."""
        bench.sql.run(f"""
            {self.storage};
            INSERT INTO {self.name} (k, value) SELECT generate_series(0, {keys - 1}), 0;
            CREATE TABLE {self.name}_in (k bigint, v bigint);
            CREATE FUNCTION {self.name}_add() RETURNS trigger LANGUAGE plpgsql
                AS $$ DECLARE total bigint; BEGIN {self.body}; RETURN NEW; END $$;
            CREATE TRIGGER add {self.timing} INSERT ON {self.name}_in {self.firing}
                EXECUTE FUNCTION {self.name}_add()""")

    def feed(self, bench: Bench, keys: int, first: int, count: int, size: int = BATCH) -> float:
        bench.sql.run(f"TRUNCATE {self.name}_in")
        insert = f"INSERT INTO {self.name}_in {random_events(keys)}"
        return bench.sql.time(in_batches(insert, first, count, size))

    def totals(self, bench: Bench) -> str:
        return bench.sql.run(f"SELECT sum((k % 97 + 1) * value) FROM {self.name}")

    def side(self, bench: Bench, keys: int, count: int, target: Optional[float] = None) -> Side:
        """Costs are microseconds a row."""
        return Side(self.label,
                    lambda number: self.feed(bench, keys, number * count, count) * 1000 / count,
                    lambda: self.totals(bench), target)


STORE = Counter(
    "totals", "store",
    "SELECT stream_state.create_store('totals', key => 'k bigint', value => 'bigint')",
    f"total := {live_add('totals', 'NEW.k', 'NEW.v')}")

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
