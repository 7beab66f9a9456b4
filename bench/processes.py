"""What the private server's processes cost, from Linux's /proc."""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from bench.clients import BenchError

PROC = Path("/proc")

# The workers count as idle while they use less than this much of a core.
IDLE_SHARE = 0.03
SETTLE_TIMEOUT = 300


def postmaster() -> Optional[int]:
    with suppress(OSError, IndexError):
        return int(Path(os.environ["THROWAWAY_PGDATA"], "postmaster.pid").read_text().split()[0])
    return None


def stat_field(pid: object, number: int) -> int:
    """A field of /proc/PID/stat, numbered as in proc(5)."""
    return int((PROC / str(pid) / "stat").read_text().rpartition(")")[2].split()[number - 3])


def cpu_seconds(pid: object) -> float:
    return int((PROC / str(pid) / "schedstat").read_text().split()[0]) / 1e9


def background_processes() -> dict[str, float]:
    """The CPU seconds so far of the launcher and of each worker that is running."""
    found, parent = {}, postmaster()
    for process in PROC.glob("[0-9]*"):
        with suppress(OSError):
            if (b": stream_state " in (process / "cmdline").read_bytes()
                    and stat_field(process.name, 4) == parent):
                found[process.name] = cpu_seconds(process.name)
    return found


def cpu_with_process_starts() -> float:
    """The CPU seconds of the postmaster, all its ended children, the launcher and the workers.

    While no client connects or leaves, this grows by the whole cost of short-lived workers.
    """
    parent = postmaster()
    ended = (stat_field(parent, 16) + stat_field(parent, 17)) / os.sysconf("SC_CLK_TCK")
    return cpu_seconds(parent) + ended + sum(background_processes().values())


def memory_bytes(pid: object, field: str) -> int:
    """A size from /proc/PID/status, such as VmPeak."""
    size = re.search(rf"^{field}:\s*(\d+) kB", (PROC / str(pid) / "status").read_text(), re.M)
    assert size
    return int(size[1]) * 1024


class WorkerClock:
    """Adds up the CPU time of the launcher and the workers.

    A worker stays for five seconds after its last job, so a look every second misses none that
    leaves by itself.  Call `read` before anything that ends one.  The workers have settled once
    they have been idle for `quiet` seconds.
    """

    def __init__(self, quiet: float) -> None:
        self.quiet = quiet
        self.lock = threading.Lock()
        self.seen: dict[str, float] = {}
        self.total = 0.0
        self.read_at = self.busy_at = time.perf_counter()
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self) -> None:
        while True:
            time.sleep(1)
            self.read()

    def read(self) -> float:
        with self.lock:
            before, self.seen, now = self.seen, background_processes(), time.perf_counter()
            used = sum(seconds - before.get(pid, 0) for pid, seconds in self.seen.items())
            if used > IDLE_SHARE * max(now - self.read_at, 0.05):
                self.busy_at = now
            self.read_at = now
            self.total += used
            return self.total

    def settle(self) -> float:
        """Waits until the workers have done what was left to them.  Returns when that was."""
        self.read()
        deadline = self.read_at + SETTLE_TIMEOUT
        while self.read_at - self.busy_at < self.quiet:
            if self.read_at > deadline:
                raise BenchError("the background workers do not come to rest")
            time.sleep(0.05)
            self.read()
        return self.busy_at

    def await_work(self) -> float:
        """Likewise, straight after a write, which the workers may not have noticed yet."""
        self.busy_at = time.perf_counter()
        return self.settle()


@dataclass
class WorkerShare:
    """The workers' CPU time over a comparison, against the time that our side ran for."""

    cpu: float = 0
    elapsed: float = 0

    @contextmanager
    def our_turn(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.elapsed += time.perf_counter() - start

    @property
    def fraction(self) -> float:
        return self.cpu / self.elapsed
