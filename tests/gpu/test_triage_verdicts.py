"""`cudaguard triage` and `cudaguard selftest` on a real, healthy card."""

import re
import shutil
import subprocess
import time

import pytest

import harness
from gpu_harness import program
from triage_harness import CUDAGUARD, triage, verdict_of

SUBJECT = harness.REPOSITORY / "tests" / "cli" / "triage" / "subject.cu"
EXAMPLES = ["sliced_sgemm", "square_sgemm", "dynamic_shared", "unpack_samples", "pitched_gemv"]


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_planted_bug_is_the_programs(example, tmp_path):
    result = triage(tmp_path, [program(example), "--quick", "--bug"])
    verdict_of(result, "program")
    assert result.status == harness.EXIT_ON_ERROR


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_correct_example_has_no_fault(example, tmp_path):
    result = triage(tmp_path, [program(example), "--quick"])
    verdict = verdict_of(result, "no-fault-found")
    assert {experiment["outcome"] for experiment in verdict["experiments"]} == {"clean"}
    assert result.status == 0


def test_an_overreading_library_is_blamed_and_reproduced(tmp_path):
    verdict = verdict_of(triage(tmp_path, [program("overreading_user")]), "library")
    assert verdict["operand"] == "A"
    assert verdict["overrun"]["more_than"] < 1024 <= verdict["overrun"]["at_most"] < 2048
    if shutil.which("nvcc") is None:
        pytest.skip("no nvcc to build the reproducer with")
    library = program("liboverreading_cublas.so")
    build = ["nvcc", verdict["reproducer"], library, "-lcuda", f"-Xlinker=-rpath={library.parent}"]
    subprocess.run([*build, "-o", tmp_path / "reproducer"], check=True)
    done = subprocess.run(tmp_path / "reproducer", capture_output=True, text=True, check=False)
    assert "cudaErrorIllegalAddress" in done.stdout


@pytest.mark.parametrize(("offset", "side", "reach"), [(4111, "end", 16), (-300, "start", 300)])
def test_a_read_by_a_kernel_without_ptx_is_located(offset, side, reach, tmp_path):
    command = [program("triage_subject_without_ptx"), "read", str(offset)]
    (tmp_path / "patched").mkdir()
    verdict_of(triage(tmp_path / "patched", command), "program")
    unpatched = triage(tmp_path, command, env={"CUDAGUARD_OPTIONS": "inline=0"})
    overrun = verdict_of(unpatched, "program")["overrun"]
    assert overrun["side"] == side
    assert overrun["more_than"] < reach <= overrun["at_most"] <= 2 * reach
    (allocation,) = overrun["allocations"]
    assert harness.passes_through(allocation["stack"], SUBJECT, "SECOND")


@pytest.mark.parametrize(
    ("mode", "expected", "cause"),
    [
        ("assert", "program", "device-assert"),
        ("recurse", "program", "stack-overflow"),
        ("trap", "inconclusive", "repeatable-fault"),
    ],
)
def test_a_checked_kernels_own_fault_is_not_the_cards(mode, expected, cause, tmp_path):
    result = triage(tmp_path, [program("triage_subject"), mode])
    assert verdict_of(result, expected)["cause"] == cause


def selftest(*flags):
    command = [CUDAGUARD, "selftest", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.exclusive
def test_the_selftest_passes_quickly_and_near_copy_speed():
    start = time.monotonic()
    done = selftest()
    assert done.returncode == 0, done.stdout + done.stderr
    assert time.monotonic() - start < 60
    assert int(re.search(r"(\d+)% of a device-to-device copy", done.stdout)[1]) >= 70


def test_the_selftest_sees_one_corrupted_word():
    done = selftest("--memory=64M", "--inject-error")
    assert done.returncode == 1
    assert re.search(r"FAILED +patterns +1 wrong word", done.stdout), done.stdout + done.stderr
