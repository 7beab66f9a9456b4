"""Apache Flink as a baseline: the local job of FlinkJob.java, run from the jars in FLINK_HOME."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bench.clients import Session, call
from bench.harness import Bench, Result, Workload

SOURCE = Path(__file__).with_name("FlinkJob.java")


def event_key(keys: int) -> str:
    """The key of the job's event with the number n."""
    mixed = "((n * 48271 + 11) % 2147483647)"
    return f"{mixed} * {mixed} % 2147483647 % {keys}"


def jars() -> list[Path]:
    home = os.environ.get("FLINK_HOME")
    return sorted(Path(home, "lib").glob("*.jar")) if home else []


def needs_flink(workload: Workload) -> Workload:
    def run(bench: Bench) -> Iterator[Result]:
        if not any(jar.name.startswith("flink-dist") for jar in jars()):
            print("  skipped: FLINK_HOME does not name a directory with lib/flink-dist-*.jar")
        elif not shutil.which("javac"):
            print("  skipped: javac is not on PATH")
        else:
            yield from workload(bench)

    return run


@contextmanager
def flink_job(pipeline: str, backend: str, keys: int) -> Iterator[Session]:
    """Starts the job.  The backend for its state is "hashmap" or "rocksdb"."""
    with tempfile.TemporaryDirectory() as directory:
        path = os.pathsep.join(map(str, (directory, *jars())))
        call("javac", "-proc:none", "-cp", path, "-d", directory, str(SOURCE))
        command = ["java", "-cp", path, f"-Djava.io.tmpdir={directory}",
                   "-Dorg.apache.logging.log4j.level=OFF", "FlinkJob",
                   pipeline, backend, str(keys), f"{directory}/checkpoints"]
        with closing(Session(command, "echo")) as job:
            yield job
