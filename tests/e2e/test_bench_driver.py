"""bench/run.py, over shell scripts in place of the benchmarks and of NVIDIA's tools."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import harness

BENCH = harness.REPOSITORY / "bench"
# Under the tool that STALLS names, it stops between its rows, with two children: one in its own
# process group and one in another.
BENCHMARK = """#!/bin/sh
row() { printf '{"name": "%s", "value": %s, "unit": "s", "result": "%s"}\\n' "$@"; }
tool=native a=1 b=1 result=right
if [ -n "$LD_PRELOAD" ]; then tool=cudaguard a=2 b=8 result=${GUARDED_RESULT:-right}; fi
if [ -n "$SANITIZED" ]; then tool=compute-sanitizer a=50 b=50; fi
row a $a right
if [ $tool = "$STALLS" ]; then
  printf '{"name": "b", '
  sleep 100 & first=$!
  setsid sleep 100 & echo $$ $first $! > pids.new
  mv pids.new pids
  wait
fi
row b $b $result
"""
SCRIPTS = {
    "programs/bench_kernels": BENCHMARK,
    "nvidia-smi": "#!/bin/sh\necho Some GPU\n",
    "compute-sanitizer": '#!/bin/sh\nSANITIZED=1 "$@"\n',
}
# A workload for which the whole of the stand-in device's used memory is a few MiB.
WORKLOAD = """
import device, workload, workloads
def idle():
    device.start(), device.allocate(4 << 20)
    return workload.Workload(int, int, str, 1)
workloads.MODULES["idle"] = "__main__"
workloads.measure("idle", rounds=1)
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "programs").mkdir()
    (tmp_path / "lib").symlink_to(harness.LIBRARY.parent)
    for name, text in SCRIPTS.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def start(*flags, **env):
        return subprocess.Popen(
            [sys.executable, BENCH / "run.py", tmp_path, "--suite=kernels", *flags],
            env=os.environ | env | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def finish(process):
    """Its status, the cells of each row by the row's name, and its complaints."""
    stdout, stderr = process.communicate(timeout=60)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in stdout.splitlines()]
    return process.returncode, {row[0]: row[1:] for row in rows if row}, stderr


def survivors(folder):
    def is_alive(pid):
        try:
            return ") Z " not in Path("/proc", pid, "stat").read_text()
        except OSError:
            return False

    return list(filter(is_alive, (folder / "pids").read_text().split()))


def test_prints_ratios_with_their_spread_and_mean(start):
    status, rows, stderr = finish(start())
    assert status == 0, stderr
    assert rows["b"] == ["1 s", "8.00x (8.00 to 8.00)", "+7 s", "50.00x"]
    assert rows["geometric mean"] == ["", "4.00x (4.00 to 4.00)", "", "50.00x"]


def test_python_suite_has_a_column_for_split_pools(start, tmp_path):
    # Takes the place of the workloads, which no interpreter then gets to start.
    (tmp_path / "sitecustomize.py").write_text(
        "import json, os, sys\n"
        "if sys.argv[0].endswith('workloads.py'):\n"
        "    value = 3 if 'pools=split' in os.environ.get('CUDAGUARD_OPTIONS', '') else 1\n"
        "    print(json.dumps(dict(name='step', value=value, unit='s', result='')), flush=True)\n"
        "    os._exit(0)\n"
    )
    status, rows, stderr = finish(start("--suite=python", "--repeats=1", PYTHONPATH=str(tmp_path)))
    assert status == 0, stderr
    assert rows["python"][3] == "pools=split"
    assert rows["step"] == ["1 s", "1.00x", "+0 us", "3.00x", "1.00x"]
    assert "pools=split" not in rows["kernels"]


def test_fails_as_soon_as_results_differ(start):
    status, rows, stderr = finish(start(GUARDED_RESULT="wrong"))
    assert status == 1
    assert "results of b differ" in stderr
    assert "50.00x" not in rows["b"]


@pytest.mark.parametrize(
    ("tool", "expected_status", "cells", "mean"),
    [
        ("compute-sanitizer", 0, ["1 s", "8.00x", "+7 s", "over 2 s"], ["4.00x", "over 2 s"]),
        ("cudaguard", 1, ["1 s", "over 2 s", "-", "50.00x"], ["over 2 s", "50.00x"]),
        ("native", 1, ["over 2 s", "8 s", "-", "50 s"], ["-", "-"]),
    ],
)
def test_a_run_past_the_limit_costs_only_its_own_cells(
    start, tmp_path, tool, expected_status, cells, mean
):
    status, rows, stderr = finish(start("--limit=2", "--repeats=1", STALLS=tool))
    assert survivors(tmp_path) == []
    assert status == expected_status, stderr
    assert rows["a"] == ["1 s", "2.00x", "+1 s", "50.00x"]
    assert (rows["b"], rows["geometric mean"][1::2]) == (cells, mean)


def test_ending_the_driver_ends_its_run_and_prints_what_it_has(start, tmp_path):
    process = start("--limit=30", STALLS="compute-sanitizer")
    while process.poll() is None and not (tmp_path / "pids").exists():
        time.sleep(0.01)
    process.terminate()
    status, rows, _ = finish(process)
    assert status != 0 and rows["b"] == ["1 s", "8.00x", "+7 s", "-"]
    assert survivors(tmp_path) == []


def test_memory_of_a_python_workload_is_shown_in_binary_units(start, tmp_path):
    (tmp_path / "idle.py").write_text(WORKLOAD)
    (tmp_path / "programs/bench_kernels").write_text(
        f"#!/bin/sh\nLD_PRELOAD= exec {sys.executable} idle.py\n"
    )
    modules = f"{BENCH / 'python'}:{Path(__file__).parent / 'python'}"
    process = start("--repeats=1", PYTHONPATH=modules, LD_LIBRARY_PATH=str(harness.STAND_IN))
    status, rows, stderr = finish(process)
    assert status == 0, stderr
    assert rows["idle_memory"][0].endswith(" MiB")
