"""Runs bin/cudaguard, and makes up the records that only a GPU would give."""

import json
import os
import subprocess
from pathlib import Path

import harness

CUDAGUARD = harness.BUILD / "bin" / "cudaguard"
STEPS = harness.BUILD / "programs" / "report_steps"
STEPS_SOURCE = harness.REPOSITORY / "tests" / "report" / "steps" / "report_steps.cc"


def environment(**more):
    """Ours, with the stand-in driver and, in a sanitizer's build, its runtime."""
    preload = os.environ.get("CUDAGUARD_TEST_PRELOAD", "")
    return os.environ | {"LD_LIBRARY_PATH": str(harness.STAND_IN), "LD_PRELOAD": preload} | more


def execute(*command, env=None, **keywords):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | keywords
    return subprocess.run(
        [str(part) for part in command],
        env=env or environment(),
        text=True,
        errors="replace",
        timeout=120,
        check=False,
        **streams,
    )


def cudaguard(*arguments, **keywords):
    return execute(CUDAGUARD, *arguments, **keywords)


def output_of(*command, **keywords):
    done = execute(*command, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def report(format_name, *arguments):
    return output_of(CUDAGUARD, "report", f"--format={format_name}", *arguments)


def merged(*arguments):
    return json.loads(report("json", *arguments))


def assert_refused(done, *words):
    assert done.returncode == 2 and not done.stdout, done.stdout + done.stderr
    (line,) = done.stderr.splitlines()
    assert all(str(word) in line for word in words), line


def frame(function, file, line):
    return {"function": function, "file": file, "line": line, "module": "/bin/app", "offset": line}


def finding(line=58, **fields):
    return {
        "schema": 1,
        "record": "finding",
        "kind": "out-of-bounds-read",
        "severity": "error",
        "blame": "program",
        "message": "reads past the end",
        "stack": [frame("Step", "src/step.cc", line), frame("main", "src/main.cc", 9)],
    } | fields


def process_text(*findings, pid=1, finished=True):
    start = {"schema": 1, "record": "start", "pid": pid, "command": ["./app"]}
    summary = {"schema": 1, "record": "summary", "coverage": {"launches_exact": 2}}
    return "".join(json.dumps(r) + "\n" for r in [start, *findings, *[summary] * finished])


def write_process(name, *findings, **keywords):
    Path(name).write_text(process_text(*findings, **keywords))
    return name
