"""`cudaguard triage` over the stand-in driver, which can also play a failing card."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import harness
from launcher_harness import environment
from triage_harness import CUDAGUARD, triage, verdict_of

SCENARIOS = Path(__file__).with_name("triage_scenarios.py")
SCHEMA = json.loads((harness.REPOSITORY / "docs" / "report.schema.json").read_text())
STAND_IN = environment()


def examine(folder, scenario, env=None, **keywords):
    command = [sys.executable, "-S", SCENARIOS, *scenario.split()]
    result = triage(folder, command, env=STAND_IN | (env or {}), **keywords)
    for record in result.records:
        jsonschema.validate(record, SCHEMA)
    return result


def test_a_correct_program_passes_every_stricter_pass(tmp_path):
    result = examine(tmp_path, "reads 1007")
    assert len(verdict_of(result, "no-fault-found")["experiments"]) == 7
    assert "several times" in result.stderr
    assert result.status == 0


def test_a_finding_ends_the_plan(tmp_path):
    result = triage(tmp_path, [harness.BUILD / "programs" / "sliced_sgemm", "--bug"], env=STAND_IN)
    assert len(verdict_of(result, "program")["experiments"]) == 1
    assert result.only("out-of-bounds-read")["operand"] == "A"
    assert result.status == harness.EXIT_ON_ERROR


@pytest.mark.parametrize(
    ("offset", "side", "reach"), [(1008, "end", 1), (6000, "end", 4993), (-100, "start", 100)]
)
def test_an_overrun_without_inline_checks_is_located(offset, side, reach, tmp_path):
    overrun = verdict_of(examine(tmp_path, f"reads {offset}"), "program")["overrun"]
    assert overrun["side"] == side
    assert overrun["more_than"] < reach <= overrun["at_most"] < 2 * reach + 32
    (allocation,) = overrun["allocations"]
    assert harness.passes_through(allocation["stack"], SCENARIOS, "ALLOCATED")


@pytest.mark.parametrize(
    ("scenario", "env", "expected", "cause"),
    [
        ("wanders", {}, "hardware-or-driver", "wandering-faults"),
        ("faults_once", {"STAND_IN_XID": "31"}, "inconclusive", "not-repeatable"),
        ("faults_once", {"STAND_IN_XID": "79"}, "hardware-or-driver", "device-evidence"),
        ("faults_once", {"STAND_IN_ECC": "1"}, "hardware-or-driver", "device-evidence"),
        ("faults 702", {}, "hardware-or-driver", "watchdog-timeout"),
        ("faults 710", {}, "program", "device-assert"),
        ("faults 714", {}, "program", "stack-overflow"),
    ],
)
def test_injected_faults(scenario, env, expected, cause, tmp_path):
    assert verdict_of(examine(tmp_path, scenario, env), expected)["cause"] == cause


def test_a_fault_in_a_fully_checked_kernel_is_not_the_programs(tmp_path):
    programs = harness.BUILD / "programs"
    command = [programs / "checked_launches", programs / "touch.fatbin", "correct"]
    result = triage(tmp_path, command, env=STAND_IN | {"STAND_IN_FAULT": "700"})
    assert verdict_of(result, "hardware-or-driver")["cause"] == "checked-kernel-faults"


def assert_no_verdict(result, words):
    assert (result.status, result.records) == (2, [])
    assert words in result.stderr


def test_a_program_that_cannot_be_judged_gets_a_message(tmp_path):
    assert_no_verdict(examine(tmp_path, "hangs", flags=["--time-limit=3"]), "hangs")
    assert_no_verdict(examine(tmp_path, "needs_input"), "needs input")
    result = triage(tmp_path, ["sh", "-c", "echo no such file; exit 4"], env=STAND_IN)
    assert_no_verdict(result, "status 4 without using CUDA")
    assert "no such file" in result.stdout


def test_input_from_a_file_reaches_every_run(tmp_path):
    (tmp_path / "input").write_text("0\n")
    with (tmp_path / "input").open() as stdin:
        verdict = verdict_of(examine(tmp_path, "needs_input", stdin=stdin), "no-fault-found")
    assert {experiment["outcome"] for experiment in verdict["experiments"]} == {"clean"}


def test_the_selftest_does_not_pass_a_device_that_runs_no_kernels():
    command = [CUDAGUARD, "selftest", "--memory=2M"]
    done = subprocess.run(command, env=STAND_IN, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "passed" not in done.stdout
