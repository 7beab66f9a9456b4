"""What a change costs in each window view, for a key with a long history and one with a short."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from bench.clients import pgbench
from bench.harness import DATABASE, Bench, Result, Workload, check_answer
from bench.inputs import checksum, in_batches
from bench.window_views import COLUMNS, SETUP, VALUES, VIEWS, View

LONG, SHORT = 0, 1  # the two keys
SHORT_ROWS = 1000
CHANGES = 20  # of each kind in a round
FLAT = 0.5


def time_of(number: str) -> str:
    """A key has an event each minute, and a pause of an hour after every 200."""
    return f"timestamptz '2010-01-01' + (({number}) + ({number}) / 200 * 60) * interval '1 min'"


def insert(key: int, time: str, first: str, last: str) -> str:
    return f"""INSERT INTO events ({COLUMNS}) SELECT {key}, {time}, {VALUES}
        FROM generate_series(({first})::bigint, {last}) AS n"""


def create_events(bench: Bench, rows: dict[int, int]) -> None:
    bench.sql.run(f"""
        SET client_min_messages = warning;
        SET plan_cache_mode = force_generic_plan;
        {SETUP};
        CREATE TABLE events (id bigserial PRIMARY KEY, k int NOT NULL,
            ts timestamptz NOT NULL DEFAULT now(), level float8, units int, amount numeric,
            kind text, tier text);
        {";".join(insert(key, time_of("n"), "0", str(count - 1)) for key, count in rows.items())};
        CREATE INDEX ON events (k, ts, id)""")


def changes(key: int, rows: int, number: int) -> dict[str, str]:
    """A round's statements, over a number "low".  The deletes remove the late rows again."""
    end = rows + (number + 1) * CHANGES
    event = f"{end - CHANGES} + low"
    late = f"{time_of(str(end - 11))} + (low + 1) * interval '1 ms'"
    far = f"{time_of(f'{rows // 4 + number} + low * 20')} + interval '1 ms'"
    return {
        "append": insert(key, time_of("n"), event, event),
        "a row 10 places late": insert(key, late, event, event),
        "update of a recent row": f"""UPDATE events SET level = level + 1, units = units - 1,
            amount = amount + 1, ts = ts + interval '1 us'
            WHERE k = {key} AND ts = {time_of(str(end - 10))} + low * interval '1 us'""",
        "delete of a recent row": f"""DELETE FROM events WHERE k = {key}
            AND ts = {time_of(str(end - 11))} + ({CHANGES} - low) * interval '1 ms'""",
        "a row far back": insert(key, far, event, event),
    }


def time_changes(bench: Bench, view: View, rows: dict[int, int]) -> dict[tuple[str, int], float]:
    """The microseconds of a one-row transaction, for each kind of change and each key."""
    costs = defaultdict(list)
    for number in range(bench.rounds * 3):
        for key in sorted(rows, reverse=number % 2 == 1):
            for kind, statement in changes(key, rows[key], number).items():
                if view.converges or kind != "a row far back":
                    elapsed = bench.sql.time(in_batches(statement, 0, CHANGES, size=1))
                    costs[kind, key].append(elapsed * 1000 / CHANGES)
    return {case: median(times) for case, times in costs.items()}


def time_clients(bench: Bench, clients: int) -> float:
    """The rows are deleted again, since they would all be in the next run's frame of an hour."""
    script = f"""INSERT INTO events (k, level, units, amount, kind, tier)
        SELECT {LONG}, {VALUES} FROM (SELECT (random() * 1e9)::bigint) AS g (n)"""
    each = bench.size(2000, clients) // clients
    cost = pgbench(DATABASE, "-c", str(clients), "-t", str(each), script=script)
    bench.sql.run(f"DELETE FROM events WHERE k = {LONG} AND ts > now() - interval '1 day'")
    bench.sql.run("VACUUM (INDEX_CLEANUP ON) events, kept, kept_checkpoints")
    return cost


def measure(bench: Bench, view: View, rows: dict[int, int]) -> Iterator[Result]:
    costs = time_changes(bench, view, rows)
    for (kind, key), cost in costs.items():
        if key != LONG:
            continue
        title = f"{view.name}, {rows[LONG]:,} rows: {kind}"
        yield Result.of_costs(title, f"a key with {SHORT_ROWS:,} rows", (cost, costs[kind, SHORT]),
                              "us", FLAT)
        if kind not in ("append", "a row far back"):
            yield Result.of_costs(title, "an append", (cost, costs["append", LONG]), "us", 0.1)
    four, one = zip(*((time_clients(bench, 4), time_clients(bench, 1))
                      for _ in range(bench.rounds)))
    yield Result.of_costs(f"{view.name}: four clients on one key, dated by now()", "one client",
                          (median(four), median(one)), "us", 0.5)


def history(bench: Bench) -> Iterator[Result]:
    """Each view starts from the same rows."""
    rows = {LONG: bench.size(1_000_000, SHORT_ROWS), SHORT: SHORT_ROWS}
    create_events(bench, rows)
    for view in VIEWS:
        bench.sql.run(f"""
            DELETE FROM events WHERE id > {sum(rows.values())};
            VACUUM ANALYZE events;
            CREATE VIEW computed AS {view.sql()};
            SELECT stream_state.materialize('computed', 'kept');
            ANALYZE kept, kept_checkpoints""")
        yield from measure(bench, view, rows)
        check_answer(view.name, bench.sql.run(checksum("kept")),
                     bench.sql.run(checksum("computed")))
        bench.sql.run("DROP VIEW computed CASCADE")


WORKLOADS: dict[str, Workload] = {"history": history}
