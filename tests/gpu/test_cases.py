"""The programs in cases/, most of them modelled on a public bug report. See cases/case.h."""

import importlib.util
import re
import sys

import pytest

import harness
from gpu_harness import HERE, PAGEABLE_MEMORY_ACCESS, device_attribute, program

CASES = sorted([*HERE.glob("cases/*.cu"), *HERE.glob("cases/*.py")])
BUGGY = [case for case in CASES if not case.name.startswith("ok_")]
NEED_A_FAULT_ON_HOST_MEMORY = {"host_pointer_to_kernel", "cublas_batched_pointers_on_host"}
# The rest stay inside alignment slack, shared or local memory, or another live allocation.
REACH_A_GUARD_OR_CANARY = [
    "bad_index_far_away",
    "graph_replay_after_free",
    "host_pointer_to_kernel",
    "malloc_missing_sizeof",
    "misaligned_float4_view",
    "missing_tail_guard",
    "negative_sentinel_index",
    "stale_pointer_after_realloc",
]


def run(case, *arguments, options=""):
    if case.stem in NEED_A_FAULT_ON_HOST_MEMORY and device_attribute(PAGEABLE_MEMORY_ACCESS):
        pytest.skip("this GPU can read pageable host memory")
    if case.suffix == ".cu":
        return harness.run([program(f"case_{case.stem}"), *arguments], options)
    for module in re.findall(r"^import (\w+)", case.read_text(), re.MULTILINE):
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"{module} is not installed")
    return harness.run([sys.executable, case, *arguments], options)


def marked(case):
    alone = re.search(r"^\W+alone:", case.read_text(), re.MULTILINE)
    return pytest.param(case, id=case.stem, marks=[pytest.mark.exclusive] if alone else [])


@pytest.mark.parametrize("case", [marked(case) for case in CASES])
def test_correct_run_is_silent(case):
    result = run(case, "fixed", options="exitcode=0" if "may report:" in case.read_text() else "")
    assert "ptxas" not in result.stderr
    if allowed := re.search(r"may report: (.*)", case.read_text()):
        assert result.status == 0, result.stdout
        assert {f["kind"] for f in result.findings} <= set(allowed[1].split())
        return
    result.assert_clean()
    if re.search(r"__global__|@triton\.jit", case.read_text()):
        counts = [summary["coverage"] for summary in result.of("summary")]
        assert any(c["launches_exact"] + c["launches_partial"] for c in counts), result.stderr


@pytest.mark.parametrize("case", BUGGY, ids=lambda case: case.stem)
def test_bug_is_caught_at_its_lines(case):
    text = case.read_text()
    kinds = re.search(r"kind: (\S+)", text)[1].split("|")
    result = run(case)
    found = [f for f in result.findings if f["kind"] in kinds]
    assert any(harness.passes_through(f["stack"], case, "BUG") for f in found), result.stderr
    if any(f["severity"] == "error" for f in found):
        assert result.status == harness.EXIT_ON_ERROR
    else:
        assert "(warning)" in text and result.status == 0
    kernels = [f.get("kernel", {}) for f in found]
    if case.suffix == ".py" and "__global__" in text:
        # A kernel compiled from a string has neither the case's file name nor its line numbers.
        assert any(kernel.get("line") for kernel in kernels), result.stderr
    elif "ACCESS" in text:
        assert harness.passes_through(kernels, case, "ACCESS"), result.stderr


@pytest.mark.parametrize("name", REACH_A_GUARD_OR_CANARY)
def test_guards_alone_blame_the_launch(name):
    case = HERE / "cases" / f"{name}.cu"
    result = run(case, options="inline=0")
    assert result.status == harness.EXIT_ON_ERROR, result.stderr
    assert harness.passes_through(result.findings[0]["stack"], case, "BUG"), result.stderr
