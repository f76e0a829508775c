"""The examples: silent as they stand, and caught at the marked lines with --bug."""

import pytest

import harness
from gpu_harness import program

# Each example's source, and the kind of its planted bug.
EXAMPLES = {
    "sliced_sgemm": ("sliced_sgemm.cc", "out-of-bounds-read"),
    "square_sgemm": ("square_sgemm.cu", "out-of-bounds-write"),
    "dynamic_shared": ("dynamic_shared.cu", "shared-out-of-bounds"),
    "unpack_samples": ("unpack_samples.cu", "out-of-bounds-read"),
    "pitched_gemv": ("pitched_gemv.h", "out-of-bounds-read"),
    "overlapped_upload": ("overlapped_upload.cu", "stream-race"),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_is_silent(name):
    result = harness.run([program(name), "--quick"])
    result.assert_clean()
    assert result.stdout == ""


@pytest.mark.parametrize("name", EXAMPLES)
def test_planted_bug_is_caught(name):
    file, kind = EXAMPLES[name]
    source = harness.REPOSITORY / "examples" / file
    result = harness.run([program(name), "--quick", "--bug"])
    assert result.status == harness.EXIT_ON_ERROR, result.stderr
    assert all(harness.passes_through(f["stack"], source, "BUG") for f in result.findings)
    found = [f for f in result.findings if f["kind"] == kind]
    assert found, result.stderr
    if "// ACCESS" in source.read_text():
        assert any(harness.is_at(f["kernel"], source, "ACCESS") for f in found), result.stderr


def test_the_unsynchronised_warp_reduction_is_a_warning():
    result = harness.run([program("pitched_gemv"), "--quick", "--warp-race"])
    assert result.only("shared-race")["severity"] == "warning"
    assert (result.status, result.stdout) == (0, "")
