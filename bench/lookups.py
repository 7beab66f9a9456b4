"""Lookups by key, each timed in the server, in the situations that are hard for a store.

The relations have the columns k and value, and start as Counter.create_spaced leaves them.  Each
situation is a function that returns the Lookups of one round.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from statistics import median_grouped
from typing import Optional

from bench.clients import BenchError, Session, psql
from bench.counters import SPACING, Counter, scattered
from bench.harness import DATABASE, Bench, Side, check_answer
from bench.inputs import in_batches
from bench.standby import standby_server

LOOKUPS = 5000


@dataclass(frozen=True)
class Lookups:
    microseconds: list[int]
    worst: int  # also of the lookups that only warmed the caches
    answer: str


@dataclass
class Reader:
    """Looks up keys of one counter, and remembers the slowest lookup of each round."""

    bench: Bench
    counter: Counter
    keys: int
    worst: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        """The commits keep the loop from holding a snapshot that no client would."""
        self.bench.sql.run(f"""
            CREATE OR REPLACE PROCEDURE {self.counter.name}_look_up(
                keys bigint[], commits bool, OUT times text, OUT gains text)
            LANGUAGE plpgsql AS $$
            DECLARE
                wanted bigint; total bigint; began timestamptz; ended timestamptz;
                all_times int[]; all_gains bigint[];
            BEGIN
                FOREACH wanted IN ARRAY keys LOOP
                    began := clock_timestamp();
                    SELECT value INTO total FROM {self.counter.name} WHERE k = wanted;
                    ended := clock_timestamp();
                    all_times := all_times || (extract(epoch FROM ended - began) * 1e6)::int;
                    all_gains := all_gains || (total - wanted);
                    IF commits THEN COMMIT; END IF;
                END LOOP;
                times := array_to_string(all_times, ' ');
                gains := array_to_string(all_gains, ' ', 'none');
            END $$""")

    def sample(self, number: int, offset: int = 0) -> list[int]:
        """Distinct keys from all over the relation, and other ones in each round."""
        count = self.bench.size(LOOKUPS)
        return [scattered(n, self.keys) * SPACING + offset
                for n in range(number * count + 1, (number + 1) * count + 1)]

    def look_up(self, session: Session, keys: list[int], commits: bool = True) -> Lookups:
        """The first of two passes brings the pages into shared buffers."""
        call = f"CALL {self.counter.name}_look_up({array(keys)}, {commits}, NULL, NULL)"
        first, second = (session.run(call).split("|") for _ in range(2))
        cold, warm = (list(map(int, output[0].split())) for output in (first, second))
        return Lookups(warm, max(cold + warm), f"{first[1]} {second[1]}")

    def side(self, name: str, situation: "Situation", target: Optional[float] = None) -> Side:
        """The cost is the median lookup, interpolated between whole microseconds."""
        answers = []
        self.worst.clear()

        def run(number: int) -> float:
            lookups = situation(self, number)
            answers.append(lookups.answer)
            self.worst.append(lookups.worst / 1000)
            return median_grouped(lookups.microseconds)

        return Side(name, run, lambda: "; ".join(answers), target)


Situation = Callable[[Reader, int], Lookups]


def array(numbers: list[int]) -> str:
    return f"'{{{','.join(map(str, numbers))}}}'::bigint[]"


@contextmanager
def writing(statement: str) -> Iterator[list[int]]:
    """Has another session commit a statement over and over, with a count in "low".

    The list gets the number of commits when the writer has stopped.
    """
    stop, chunk = threading.Event(), 200
    commits: list[int] = []

    def write(session: Session, done: int) -> int:
        while not stop.is_set():
            session.run(in_batches(statement, done, chunk, 1))
            done += chunk
        return done

    with closing(psql(DATABASE)) as writer, ThreadPoolExecutor(1) as pool:
        writer.run(in_batches(statement, 0, chunk, 1))
        work = pool.submit(write, writer, chunk)
        try:
            yield commits
        finally:
            stop.set()
            commits.append(work.result())


def hot_key(reader: Reader, _: int) -> Lookups:
    """Writers' speeds differ, so each side is checked against the count of its own commits."""
    sql, counter = reader.bench.sql, reader.counter
    with writing(counter.add("0::bigint", "1::bigint")) as commits:
        lookups = reader.look_up(sql, [0] * reader.bench.size(4 * LOOKUPS))
    seen = [*map(int, lookups.answer.split()), *commits]
    if seen != sorted(seen):
        raise BenchError(f"the hot key of {counter.name} went back")
    check_answer("the hot key", sql.run(f"SELECT value FROM {counter.name} WHERE k = 0"), *commits)
    sql.run(f"UPDATE {counter.name} SET value = 0 WHERE k = 0")
    return Lookups(lookups.microseconds, lookups.worst, "every commit, in order")


def old_snapshot(reader: Reader, number: int) -> Lookups:
    """Every key that is looked up has changed since the snapshot."""
    keys = reader.sample(number)
    change = f"UPDATE {reader.counter.name} SET value = value + {{}} WHERE k = ANY ({{}})"
    with closing(psql(DATABASE)) as session:
        session.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        reader.bench.sql.run(change.format(1, array(keys)))
        lookups = reader.look_up(session, keys, commits=False)
    reader.bench.sql.run(change.format(-1, array(keys)))
    return lookups


def missing_key(reader: Reader, number: int) -> Lookups:
    return reader.look_up(reader.bench.sql, reader.sample(number, offset=1))


def situations(bench: Bench) -> Iterator[tuple[str, Situation]]:
    """Each situation, with its title.  Use each before asking for the next."""
    yield "of a hot key beside its writer", hot_key
    yield "under an old snapshot", old_snapshot
    yield "of a missing key", missing_key
    with standby_server(bench) as standby, closing(standby.connect()) as session:
        yield "on a standby", lambda reader, number: reader.look_up(session, reader.sample(number))
