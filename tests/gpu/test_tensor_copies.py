"""Boxes of tensor copies are measured to the byte, by either instrumenter."""

import importlib.util
import shutil
import subprocess
import sys

import pytest

import harness
from gpu_harness import HERE

SOURCES = HERE / "tensor_copies"


def errors_of(result):
    return [finding for finding in result.findings if finding["severity"] == "error"]


@pytest.mark.parametrize("code", ["compute_90", "sm_90"])
def test_a_box_of_each_rank_may_end_with_its_allocation_but_no_later(code, tmp_path):
    if shutil.which("nvcc") is None:
        pytest.skip("no nvcc")
    boxes = tmp_path / "boxes"
    flags = ["-w", "-std=c++20", f"-gencode=arch=compute_90,code={code}", "-lcuda"]
    subprocess.run(["nvcc", *flags, SOURCES / "boxes.cu", "-o", boxes], check=True, timeout=120)
    fitting = harness.run([boxes, "0"], "uninitialized=off")
    assert (fitting.status, errors_of(fitting)) == (0, []), fitting.stderr
    result = harness.run([boxes, "1"], "uninitialized=off")
    sites = [site for site in result.of("summary")[-1]["sites"] if site["severity"] == "error"]
    kinds = sorted(site["kind"] for site in sites for _ in range(site["count"]))
    assert kinds == ["out-of-bounds-read"] * 5 + ["out-of-bounds-write"] * 5, result.stderr
    for finding in errors_of(result):
        assert finding["access"]["offset"] == finding["allocation"]["size"]


def test_a_map_made_by_a_kernel_with_wgmma():
    if importlib.util.find_spec("triton") is None:
        pytest.skip("no triton")
    script = SOURCES / "triton_product.py"
    harness.run([sys.executable, script, "0"]).assert_clean()
    result = harness.run([sys.executable, script, "1"])
    [finding] = errors_of(result)
    assert finding["kind"] == "out-of-bounds-read"
    assert harness.passes_through(finding["stack"], script, "BUG")
