"""The programs in cases/, built without PTX, so that their machine code is patched."""

import re
import shutil
import subprocess

import pytest

import harness
from gpu_harness import HERE

CASES = [
    "bad_index_far_away",
    "bad_index_hits_neighbour",
    "dynamic_shared_in_elements",
    "host_pointer_to_kernel",
    "malloc_missing_sizeof",
    "missing_tail_guard",
    "negative_sentinel_index",
    "off_by_one_read",
    "overrun_in_called_function",
    "stale_pointer_after_realloc",
    "ok_async_copy_and_clusters",
    "ok_device_globals",
    "ok_full_block_many_registers",
    "ok_generic_pointers",
    "ok_graph_capture",
    "ok_one_based_and_end_pointers",
    "ok_one_based_matrix",
]


def built(case, folder, *flags):
    if shutil.which("nvcc") is None:
        pytest.skip("no nvcc")
    binary = folder / case.stem
    common = ["-w", "-g", "-std=c++20", "-arch=native", f"-I{harness.REPOSITORY}"]
    command = ["nvcc", *common, *flags, "-lcuda", "-lcublas", case, "-o", binary]
    subprocess.run(command, check=True, timeout=120)
    return binary


@pytest.mark.parametrize("name", CASES)
def test_case_without_ptx(name, tmp_path):
    case = HERE / "cases" / f"{name}.cu"
    binary = built(case, tmp_path)
    correct = harness.run([binary, "fixed"])
    correct.assert_clean()
    assert correct.coverage["launches_exact"] + correct.coverage["launches_partial"] > 0
    if name.startswith("ok_"):
        return
    kinds = re.search(r"kind: (\S+)", case.read_text())[1].split("|")
    buggy = harness.run([binary])
    found = [f for f in buggy.findings if f["kind"] in kinds]
    assert any(harness.passes_through(f["stack"], case, "BUG") for f in found), buggy.stderr
    assert "device-fault" not in {f["kind"] for f in buggy.findings}
    assert buggy.status == harness.EXIT_ON_ERROR


def test_a_number_in_place_of_a_pointer_leaves_a_launch_exact(tmp_path):
    result = harness.run([built(HERE / "cases" / "ok_pointer_or_number.cu", tmp_path)])
    result.assert_clean()
    assert result.coverage["launches_exact"] == 4


def test_functions_linked_with_rdc_are_checked(tmp_path):
    case = HERE / "cases" / "overrun_in_called_function.cu"
    binary = built(case, tmp_path, "-rdc=true", "-lineinfo")
    correct = harness.run([binary, "fixed"])
    correct.assert_clean()
    assert correct.coverage["launches_exact"] == 1
    finding = harness.run([binary]).only("out-of-bounds-write")
    assert harness.is_at(finding["kernel"], case, "ACCESS")


def test_kernels_that_cufft_brings_as_ptx_are_patched(tmp_path):
    case = HERE / "libraries" / "cufft_input_short.cu"
    binary = built(case, tmp_path, "-lcufft")
    correct = harness.run([binary, "fixed"])
    correct.assert_clean()
    assert correct.coverage["launches_exact"] > 0 == correct.coverage["launches_guarded"]
    finding = harness.run([binary]).only("out-of-bounds-read")
    assert harness.passes_through(finding["stack"], case, "BUG")
