"""Runs `cudaguard triage` and reads its verdict."""

import json
import os
import subprocess

import harness

CUDAGUARD = harness.BUILD / "bin" / "cudaguard"


def triage(folder, command, flags=(), env=None, stdin=subprocess.DEVNULL):
    """Runs in `folder`. The result's records are those of the verdict file."""
    output = folder / "verdict.jsonl"
    done = subprocess.run(
        [CUDAGUARD, "triage", f"--json={output}", *flags, "--", *command],
        cwd=folder,
        env=os.environ | (env or {}) | {"XDG_CACHE_HOME": str(folder)},
        stdin=stdin,
        capture_output=True,
        text=True,
        check=False,
    )
    records = [json.loads(line) for line in output.read_text().splitlines()]
    return harness.Result(done.returncode, done.stdout, done.stderr, records)


def verdict_of(result, expected):
    assert [v["verdict"] for v in result.of("verdict")] == [expected], result.stdout + result.stderr
    assert f"verdict: {expected}:" in result.stdout
    return result.of("verdict")[0]
