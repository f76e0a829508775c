"""bench/run.py, over shell scripts in place of the benchmarks and of nvidia-smi."""

import os
import subprocess
import sys

import harness

BENCHMARK = """#!/bin/sh
if [ -n "$LD_PRELOAD" ]; then a=2 b=8 result={result}; else a=1 b=1 result=right; fi
printf '{{"name": "%s", "value": %s, "unit": "s", "result": "%s"}}\\n' a $a right b $b $result
"""


def compare(folder, guarded_result):
    (folder / "programs").mkdir()
    (folder / "lib").symlink_to(harness.LIBRARY.parent)
    for name, text in {
        "programs/bench_kernels": BENCHMARK.format(result=guarded_result),
        "nvidia-smi": "#!/bin/sh\necho Some GPU\n",
    }.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    script = harness.REPOSITORY / "bench" / "run.py"
    return subprocess.run(
        [sys.executable, script, folder, "--suite=kernels", "--no-sanitizer"],
        env=os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        check=False,
    )


def test_prints_ratios_with_their_spread_and_mean(tmp_path):
    done = compare(tmp_path, "right")
    assert done.returncode == 0, done.stderr
    rows = [[cell.strip() for cell in line.split("|")[1:5]] for line in done.stdout.splitlines()]
    assert ["b", "1 s", "8.00x (8.00 to 8.00)", "+7 s"] in rows
    assert ["geometric mean", "", "4.00x (4.00 to 4.00)", ""] in rows


def test_fails_when_results_differ(tmp_path):
    done = compare(tmp_path, "wrong")
    assert done.returncode == 1
    assert "results of b differ" in done.stderr
