"""The routine table against the real cuBLAS, and a fault that is the library's."""

import re
import subprocess

import pytest

import harness
from gpu_harness import program

USER = harness.REPOSITORY / "tests" / "cublas_conformance" / "overreading_user.cu"
EXCUSED = [
    r"cublasLt relu gradient.*: [ABC] has an unused",  # The mask may hide it.
    r"cublasLt .*: unsupported",  # Which features exist depends on the GPU.
    r"cublas.gbmv\w*: [xy] has an unused",  # The band may end before the vector does.
    r"cublas.getriBatched: pivots has an unused",  # The last row can only swap with itself.
    r"cublas([CZ]rotg_v2|RotgEx): b has an unused",  # The complex forms only read it.
    r"cublas([SD]rotmg_v2|RotmgEx): \w+ has an unused",  # Its flag says which entries count.
]


def complaints(output):
    *lines, last = output.splitlines() or [""]
    assert re.fullmatch(r"tried 6\d\d", last), output[-2000:]
    return [line for line in lines if not any(re.match(excuse, line) for excuse in EXCUSED)]


def test_each_extent_ends_at_the_last_element_that_matters():
    command = [program("cublas_conformance"), "extents"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert complaints(done.stdout) == []


def test_buffers_of_exactly_the_extent_are_accepted():
    result = harness.run([program("cublas_conformance"), "accepted"], timeout=300)
    assert complaints(result.stdout) == []
    result.assert_clean()


def test_buffers_one_element_short_are_refused():
    result = harness.run([program("cublas_conformance"), "refused", "1"], timeout=300)
    assert complaints(result.stdout) == []
    assert {f["kind"] for f in result.findings} == {"out-of-bounds-read", "out-of-bounds-write"}


def test_a_fault_with_valid_operands_is_the_librarys():
    finding = harness.run([program("overreading_user")]).only("device-fault")
    assert (finding["blame"], finding["api"]) == ("library", "cublasSgemm")
    assert harness.passes_through(finding["stack"], USER, "CALL")
    assert any("cuBLAS 1.2.3" in hint and "pad=" in hint for hint in finding["hints"])


@pytest.mark.parametrize("pad", ["1024", "64K"])
def test_padding_makes_that_run_pass(pad):
    harness.run([program("overreading_user")], f"pad={pad}").assert_clean()
