#!/usr/bin/env python3
"""Runs the benchmarks natively, under cudaguard and under compute-sanitizer, and compares them.

Each benchmark prints a JSON line per measurement: name, value (lower is better), unit, and a result
that must be the same under every tool. The tools take turns, so that drift hits them alike.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from limited_run import run_limited
from table import CUDAGUARD, NATIVE, SANITIZER, SPLIT, Measurement, format_suite

SUITES = (
    "kernels",
    "machine_code",
    "operators",
    "launches",
    "cublas",
    "allocation",
    "python",
    "startup",
)


@dataclass
class Tool:
    name: str
    prefix: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    suites: tuple[str, ...] = SUITES


class BenchmarkError(Exception):
    pass


def command_of(suite: str, build: Path) -> list[str]:
    if script := {"python": "workloads.py", "operators": "operators.py"}.get(suite):
        return [sys.executable, str(Path(__file__).parent / "python" / script)]
    return [str(build / "programs" / f"bench_{suite}")]


def run_once(
    suite: str, command: list[str], tool: Tool, limit: float
) -> tuple[list[Measurement], bool]:
    """Returns what was measured, and whether the run ended within the limit."""
    done = run_limited(tool.prefix + command, os.environ | tool.environment, limit)
    if done.status not in (0, None):
        output = (done.stdout + done.stderr)[-2000:]
        raise BenchmarkError(f"status {done.status} under {tool.name}\n{output}")
    *whole_lines, _ = done.stdout.split("\n")
    rows = [json.loads(line) for line in whole_lines if line.startswith("{")]
    measurements = [Measurement(r["name"], r["value"], r["unit"], r["result"]) for r in rows]
    if suite == "startup" and done.status == 0:
        measurements.append(Measurement("whole process, warm cache", done.seconds, "s", ""))
    return measurements, done.status == 0


def require_same_results(rows: dict[str, dict[str, list[Measurement]]]) -> None:
    for name, by_tool in rows.items():
        results = {tool: {m.result for m in runs} for tool, runs in by_tool.items()}
        if len(set().union(*results.values())) > 1:
            raise BenchmarkError(f"results of {name} differ: {results}")


def take_turns(
    suite: str,
    tools: list[Tool],
    options: argparse.Namespace,
    rows: dict[str, dict[str, list[Measurement]]],
    overdue: dict[str, float],
) -> None:
    """Adds to `rows` and `overdue` as each run ends."""
    command = command_of(suite, options.build)
    if suite == "startup":
        run_once(suite, command, tools[1], options.limit)  # Fills the cache.
    size = ["--quick"] if options.quick else []
    if options.soak and suite == "launches":
        size = ["--soak"]
    for repeat in range(options.repeats):
        for tool in tools:
            slow = tool.name == SANITIZER
            if tool.name in overdue or (slow and repeat > 0):
                continue
            arguments = ["--quick"] if slow else size
            try:
                measurements, finished = run_once(suite, command + arguments, tool, options.limit)
            except BenchmarkError as error:
                if not slow:
                    raise
                print(f"{suite}: no figures for {SANITIZER}: {error}", file=sys.stderr)
                continue
            if not finished:
                overdue[tool.name] = options.limit
            for measurement in measurements:
                rows[measurement.name][tool.name].append(measurement)
            require_same_results(rows)  # Now, so that an interrupted suite has been checked too.


def run_suite(suite: str, tools: list[Tool], options: argparse.Namespace) -> None:
    rows: dict[str, dict[str, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
    overdue: dict[str, float] = {}
    try:
        take_turns(suite, tools, options, rows, overdue)
    finally:
        # A suite takes minutes, which an interrupt or a failed run must not cost.
        if rows or overdue:
            print(
                format_suite(suite, rows, overdue, suite in ("kernels", "machine_code", "python")),
                flush=True,
            )
    if late := [name for name in overdue if name != SANITIZER]:
        raise BenchmarkError(f"the {' and '.join(late)} run took over {options.limit:g} s")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with -DCUDAGUARD_GPU_PROGRAMS=ON")
    parser.add_argument("--suite", action="append", choices=SUITES, help="only these")
    parser.add_argument("--repeats", type=int, default=3, help="compute-sanitizer runs once")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="short loops, no million allocations")
    size.add_argument("--soak", action="store_true", help="launch and synchronise 6 million times")
    parser.add_argument("--no-sanitizer", action="store_true", help="leave compute-sanitizer out")
    parser.add_argument("--limit", type=float, default=600, help="seconds for one run")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    library = options.build.resolve() / "lib" / "libcudaguard.so"
    if not library.exists():
        sys.exit(f"{library} is missing")
    if not shutil.which("nvidia-smi"):
        sys.exit("this machine has no NVIDIA driver")
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    print(subprocess.check_output(query, text=True), flush=True)

    # A run has a process group of its own, which a signal to ours would leave alive.
    for number in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))

    status = 0
    with tempfile.TemporaryDirectory() as cache:
        # A warning fails the run too: every benchmark is a correct program.
        settings = f"fail_on=warning:cache_dir={cache}:{os.environ.get('CUDAGUARD_OPTIONS', '')}"
        preload = {"LD_PRELOAD": str(library), "CUDAGUARD_OPTIONS": settings.rstrip(":")}
        split = preload | {"CUDAGUARD_OPTIONS": f"{settings.rstrip(':')}:{SPLIT}"}
        tools = [
            Tool(NATIVE),
            Tool(CUDAGUARD, environment=preload),
            Tool(SPLIT, environment=split, suites=("python",)),
        ]
        if not options.no_sanitizer:
            tools.append(Tool(SANITIZER, prefix=[SANITIZER]))
        for suite in options.suite or SUITES:
            try:
                run_suite(suite, [tool for tool in tools if suite in tool.suites], options)
            except (BenchmarkError, OSError) as error:
                print(f"{suite}: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
