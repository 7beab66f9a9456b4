"""Every workload, by its name: GROUP.NAME."""

from bench.harness import Workload
from bench.workloads import (breadth, flink, large, latency, queries, reads, redis, stores, views,
                             windows, worker)

WORKLOADS: dict[str, Workload] = {
    f"{module.__name__.rpartition('.')[2]}.{name}": workload
    for module in (queries, stores, reads, large, flink, redis, latency, worker, views, windows,
                   breadth)
    for name, workload in module.WORKLOADS.items()
}
