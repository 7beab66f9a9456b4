"""Results as lines for the terminal, and as the tables of the benchmark's page."""

import os
import platform
import re
from pathlib import Path

from bench import chart
from bench.clients import call
from bench.harness import Bench, Result

COLUMNS = ("Workload", "Baseline", "stream_state", "Baseline's cost", "Ratio", "Workers' CPU",
           "Target")
LINE = "  {:<58} {:<34} {:>14} {:>15} {:>7} {:>12}  {}"
HEADING = LINE.format(*COLUMNS)
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def cells(result: Result) -> tuple[str, ...]:
    target = "" if result.target is None else f"{result.target:.3g}x"
    return (result.workload, result.baseline, f"{number(result.our_cost)} {result.unit}",
            f"{number(result.baseline_cost)} {result.unit}", f"{number(result.ratio)}x",
            "" if result.workers is None else f"{result.workers:.0%}",
            f"{target}, missed" if result.missed else target)


def line(result: Result) -> str:
    return LINE.format(*cells(result)).rstrip()


def summary(results: list[Result]) -> str:
    targets = [result for result in results if result.target is not None]
    return f"{sum(not result.missed for result in targets)} of {len(targets)} targets met."


def describe_run(bench: Bench) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (f"{call('pg_config', '--version')} on {call('nproc')} cores of "
            f"{model[1] if model else platform.machine()} with {memory:.0f} GiB; "
            f"scale {bench.scale:g}, median of {bench.rounds} rounds.")


def table(results: list[Result]) -> str:
    rows = [COLUMNS, ("---", "---", "--:", "--:", "--:", "--:", "---"), *map(cells, results)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def publish(page: Path, run: str, groups: dict[str, list[Result]]) -> None:
    """Replaces what lies between the page's markers, and draws the chart beside the page."""
    picture = page.with_suffix(".svg")
    # The chart has the results that promise a speed-up; the tables have all.
    picture.write_text(chart.draw([
        result for results in groups.values() for result in results if (result.target or 0) > 1]))
    parts = [run, f"![Ratios to each baseline, with their targets]({picture.name})"]
    for group, results in groups.items():
        parts += [f"### {group.capitalize()}", table(results)]
    page.write_text(FIGURES.sub(lambda _: "\n" + "\n\n".join(parts) + "\n\n", page.read_text()))
    print(f"Wrote {page} and {picture}.")
