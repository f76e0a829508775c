#!/usr/bin/env python3
"""Runs the benchmarks natively, under cudaguard and under compute-sanitizer, and compares them.

Each benchmark prints a JSON line per measurement: name, value (lower is better), unit, and a result
that must be the same under every tool. The tools take turns, so that drift hits them alike.
"""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from limited_run import run_limited
from table import CUDAGUARD, NATIVE, SANITIZER, Measurement, format_suite

SUITES = (
    "kernels",
    "machine_code",
    "first_launch",
    "first_100",
    "operators",
    "launches",
    "cublas",
    "allocation",
    "training",
    "python",
    "startup",
)
KERNEL_SUITES = ("kernels", "machine_code", "first_launch", "first_100")
# Other settings of cudaguard, with the suites that show their cost.
SETTINGS = {
    "pools=split": ("python",),
    "stream_races=0": ("launches",),
    "races=off:uninitialized=off": ("first_launch", "first_100"),
    "races=all:uninitialized=all": ("first_launch",),
}


@dataclass
class Tool:
    name: str
    prefix: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    suites: tuple[str, ...] = SUITES
    is_slow: bool = False  # It runs once, with the short loops.
    command: list[str] = field(default_factory=list)  # In place of the suite's own.


class BenchmarkError(Exception):
    pass


def command_of(suite: str, build: Path) -> list[str]:
    scripts = Path(__file__).parent / "python"
    if suite == "operators":
        return [sys.executable, str(scripts / "operators.py")]
    if suite in ("training", "python"):
        names = ["resnet18", "transformer"] if suite == "training" else []
        return [sys.executable, str(scripts / "workloads.py"), *names]
    if count := {"first_launch": 1, "first_100": 100}.get(suite):
        return [str(build / "programs" / "bench_kernels"), "--first", str(count)]
    return [str(build / "programs" / f"bench_{suite}")]


def run_once(
    suite: str, command: list[str], tool: Tool, limit: float
) -> tuple[list[Measurement], bool]:
    """Returns what was measured, and whether the run ended within the limit."""
    # These time first launches, which would else load their modules.
    loading = {"CUDA_MODULE_LOADING": "EAGER"} if suite.startswith("first_") else {}
    done = run_limited(tool.prefix + command, os.environ | loading | tool.environment, limit)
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
            slow = tool.is_slow
            if tool.name in overdue or (slow and repeat > 0):
                continue
            arguments = ["--quick"] if slow else size
            try:
                measurements, finished = run_once(
                    suite, (tool.command or command) + arguments, tool, options.limit
                )
            except BenchmarkError as error:
                if not slow:
                    raise
                print(f"{suite}: no figures for {tool.name}: {error}", file=sys.stderr)
                continue
            if not finished:
                overdue[tool.name] = options.limit
            for measurement in measurements:
                if tool.command:  # Another compiler may round otherwise.
                    measurement.result = rows[measurement.name][NATIVE][0].result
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
                format_suite(suite, rows, overdue, suite in (*KERNEL_SUITES, "python")),
                flush=True,
            )
    if late := [tool.name for tool in tools if tool.name in overdue and not tool.is_slow]:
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
    parser.add_argument(
        "--rebuilt",
        type=shlex.split,
        metavar="COMMAND",
        help="compute-sanitizer with bench_kernels as built by nvcc -fdevice-sanitize=memcheck",
    )
    parser.add_argument("--limit", type=float, default=600, help="seconds for one run")
    return parser.parse_args()


def make_tools(library: Path, cache: str, options: argparse.Namespace) -> list[Tool]:
    def preload(setting: str) -> dict[str, str]:
        # A warning fails the run too: every benchmark is a correct program.
        own = os.environ.get("CUDAGUARD_OPTIONS", "")
        settings = ":".join(filter(None, [f"fail_on=warning:cache_dir={cache}", own, setting]))
        return {"LD_PRELOAD": str(library), "CUDAGUARD_OPTIONS": settings}

    tools = [Tool(NATIVE), Tool(CUDAGUARD, environment=preload(""))]
    tools += [Tool(name, [], preload(name), suites) for name, suites in SETTINGS.items()]
    if options.rebuilt:
        tools.append(Tool("rebuilt", suites=("kernels",), is_slow=True, command=options.rebuilt))
    if not options.no_sanitizer:
        too_long = "first_100"
        suites = tuple(suite for suite in SUITES if suite != too_long)
        tools.append(Tool(SANITIZER, [SANITIZER], suites=suites, is_slow=True))
        tools += [
            Tool(name, [SANITIZER, "--tool", name], suites=("first_launch",), is_slow=True)
            for name in ("synccheck", "initcheck", "racecheck")
        ]
    return tools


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
        tools = make_tools(library, cache, options)
        for suite in options.suite or SUITES:
            try:
                run_suite(suite, [tool for tool in tools if suite in tool.suites], options)
            except (BenchmarkError, OSError) as error:
                print(f"{suite}: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
