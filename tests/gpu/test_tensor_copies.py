"""Tensor and bulk copies are measured to the byte, and so is what wgmma reads."""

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


def error_kinds(result):
    sites = [site for site in result.of("summary")[-1]["sites"] if site["severity"] == "error"]
    return sorted(site["kind"] for site in sites for _ in range(site["count"]))


def built(name, code, folder):
    if shutil.which("nvcc") is None:
        pytest.skip("no nvcc")
    target = f"-gencode=arch={code.replace('sm', 'compute')},code={code}"
    command = ["nvcc", "-w", "-std=c++20", target, "-lcuda", SOURCES / f"{name}.cu"]
    subprocess.run([*command, "-o", folder / name], check=True, timeout=120)
    return folder / name


@pytest.mark.parametrize("code", ["compute_90", "sm_90"])
def test_a_box_of_each_rank_may_end_with_its_allocation_but_no_later(code, tmp_path):
    boxes = built("boxes", code, tmp_path)
    fitting = harness.run([boxes, "0"], "uninitialized=off")
    assert (fitting.status, errors_of(fitting)) == (0, []), fitting.stderr
    result = harness.run([boxes, "1"], "uninitialized=off")
    kinds = error_kinds(result)
    assert kinds == ["out-of-bounds-read"] * 5 + ["out-of-bounds-write"] * 5, result.stderr
    for finding in errors_of(result):
        assert finding["access"]["offset"] == finding["allocation"]["size"]


def test_each_kind_of_box_may_end_with_shared_memory_but_no_later(tmp_path):
    program = built("shared_side", "sm_90a", tmp_path)
    fitting = harness.run([program, "fitting"])
    fitting.assert_clean()
    assert fitting.coverage["launches_exact"] == 7
    assert error_kinds(harness.run([program, "short_tile"])) == ["shared-out-of-bounds"] * 6
    assert set(error_kinds(harness.run([program, "short_barrier"]))) == {"shared-out-of-bounds"}
    # Such a copy is never denied, so these two also fault.
    assert "out-of-bounds-read" in error_kinds(harness.run([program, "short_tensor"]))
    assert "use-after-free" in error_kinds(harness.run([program, "freed"]))


def test_a_bulk_copy_of_each_kind_may_end_with_its_memory_but_no_later(tmp_path):
    program, forms = built("bulk", "sm_90a", tmp_path), 4

    def run(how):
        return harness.run([program, how], env={"CUDAGUARD_TESTING_PATCHER": "1"})

    for how in ("fitting", "empty"):
        correct = run(how)
        correct.assert_clean()
        assert correct.coverage["launches_exact"] == 6 * forms
    reads, writes = ["out-of-bounds-read"] * 3 * forms, ["out-of-bounds-write"] * 2 * forms
    assert error_kinds(run("short_global")) == reads + writes
    assert error_kinds(run("short_tile")) == ["shared-out-of-bounds"] * 6 * forms
    assert "out-of-bounds-read" in error_kinds(run("early"))
    assert "use-after-free" in error_kinds(run("freed"))


def test_a_matrix_of_each_layout_may_end_with_shared_memory_but_no_later(tmp_path):
    program = built("matrices", "sm_90a", tmp_path)
    fitting = harness.run([program])
    fitting.assert_clean()
    assert fitting.coverage["launches_exact"] > 0 == fitting.coverage["launches_partial"]
    for form in range(16):
        assert "shared-out-of-bounds" in error_kinds(harness.run([program, str(form)])), form


def test_a_map_made_by_a_kernel_with_wgmma():
    if importlib.util.find_spec("triton") is None:
        pytest.skip("no triton")
    script = SOURCES / "triton_product.py"
    harness.run([sys.executable, script, "0"]).assert_clean()
    result = harness.run([sys.executable, script, "1"])
    [finding] = errors_of(result)
    assert finding["kind"] == "out-of-bounds-read"
    assert harness.passes_through(finding["stack"], script, "BUG")
