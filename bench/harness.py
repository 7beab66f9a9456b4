"""How sides are compared: in alternation, by the median ratio, and only if their answers agree."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from statistics import median
from typing import Optional

from bench.clients import BenchError, Session, call, psql
from bench.processes import WorkerClock, WorkerShare

DATABASE = "bench"
AWAIT_TIMEOUT = 120


@dataclass(frozen=True)
class Side:
    """One way to do a job.  `run` takes the round's number and returns its cost.

    `answer` is read after the last round.  A baseline's `target` is the ratio to reach against it.
    """

    name: str
    run: Callable[[int], float]
    answer: Callable[[], str]
    target: Optional[float] = None


@dataclass(frozen=True)
class Result:
    """A line of the report.  Costs are in `unit`, and a ratio above 1 is in our favour.

    `workers` is the background workers' CPU time, as a fraction of the time that our side ran for.
    """

    workload: str
    baseline: str
    our_cost: float
    baseline_cost: float
    unit: str
    ratio: float
    target: Optional[float]
    workers: Optional[float] = None

    @classmethod
    def of_costs(cls, workload: str, baseline: str, costs: tuple[float, float], unit: str,
                 target: Optional[float], workers: Optional[float] = None) -> "Result":
        return cls(workload, baseline, *costs, unit, costs[1] / costs[0], target, workers)

    @property
    def missed(self) -> bool:
        return self.target is not None and self.ratio < self.target


def check_answer(what: str, found: object, expected: object) -> None:
    if str(found) != str(expected) or not str(found):
        raise BenchError(f"{what}: the answer was {found!r}, not {expected!r}")


class Bench:
    """The run's options, and a connection to the current workload's database."""

    def __init__(self, scale: float, rounds: int) -> None:
        self.scale = scale
        self.rounds = rounds
        self.sql: Session = psql("postgres")
        self.options: tuple[str, ...] = ()
        self.workers = WorkerClock(quiet=min(1, 0.2 + scale))

    def size(self, full: int, unit: int = 1) -> int:
        """Scales a size, to a positive multiple of `unit`."""
        return max(1, round(full * self.scale / unit)) * unit

    def start_afresh(self) -> None:
        self.sql.close()
        self.workers.read()
        call("dropdb", "--if-exists", "--force", DATABASE)
        call("createdb", DATABASE)
        self.sql = psql(DATABASE)
        self.sql.run("CREATE EXTENSION stream_state")

    def restart(self, *options: str) -> None:
        """Restarts the server with these options and no earlier ones."""
        self.sql.close()
        self.workers.read()
        self.options = options
        call("pg_ctl", "stop", "-m", "fast", "-t", "600")
        call("pg_ctl", "start", "-o", " ".join(options))
        self.sql = psql(DATABASE)

    @contextmanager
    def restarted(self, *options: str) -> Iterator[None]:
        """Runs the server with these options for a while."""
        try:
            self.restart(*options)
            yield
        finally:
            self.restart()

    def await_answer(self, sql: str, expected: object, session: Optional[Session] = None) -> None:
        deadline = time.perf_counter() + AWAIT_TIMEOUT
        while (found := (session or self.sql).run(sql)) != str(expected):
            if time.perf_counter() > deadline:
                check_answer(sql, found, expected)
            time.sleep(0.01)

    @contextmanager
    def worker_share(self) -> Iterator[WorkerShare]:
        """Counts the workers' CPU time from rest to rest, so work that lags behind is included."""
        share = WorkerShare()
        self.workers.settle()
        start = self.workers.read()
        yield share
        self.workers.settle()
        share.cpu = self.workers.read() - start

    def timed(self, name: str, sql: str, answer: str, target: Optional[float] = None) -> Side:
        """A side that times one statement and reads its answer with another."""
        return Side(name, lambda _: self.sql.time(sql), lambda: self.sql.run(answer), target)

    def compare(self, workload: str, ours: Side, *baselines: Side, unit: str = "ms",
                noisy: bool = False, before_round: Callable[[int], object] = lambda _: None,
                ) -> Iterator[Result]:
        """Yields a result for each baseline.  A short and `noisy` job gets more rounds."""
        sides = [(side, list[float]()) for side in (ours, *baselines)]
        with self.worker_share() as share:
            for number in range(self.rounds * (3 if noisy else 1)):
                before_round(number)
                for side, costs in reversed(sides) if number % 2 else sides:
                    with share.our_turn() if side is ours else nullcontext():
                        costs.append(side.run(number))
        answer, our_costs = ours.answer(), sides[0][1]
        for side, costs in sides[1:]:
            check_answer(f"{workload}, against {side.name}", answer, side.answer())
            ratio = median(theirs / mine for mine, theirs in zip(our_costs, costs))
            yield Result(workload, side.name, median(our_costs), median(costs), unit, ratio,
                         side.target, share.fraction)


Workload = Callable[[Bench], Iterator[Result]]
