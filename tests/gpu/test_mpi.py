"""Device buffers through a CUDA-aware Open MPI, between two ranks on one GPU."""

import shutil
import subprocess

import pytest

import harness
from gpu_harness import SCENARIOS, lines_in

SCENARIO = SCENARIOS["MpiBetweenDeviceBuffers"]
TRANSPORTS = {
    "ucx": {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"},
    "smcuda": {"pml": "ob1", "btl": "self,smcuda"},
}


@pytest.fixture(autouse=True, scope="module")
def cuda_aware_open_mpi():
    if not shutil.which("ompi_info"):
        pytest.skip("no Open MPI")
    # Asked beforehand, since a build without CUDA can crash in MPI_Init when told to use it.
    settings = subprocess.check_output(["ompi_info", "--parsable", "--all"], text=True)
    if "mpi_built_with_cuda_support:value:true" not in settings:
        pytest.skip("this Open MPI was built without CUDA")


def run(transport, *arguments):
    settings = TRANSPORTS[transport] | {"opal_cuda_support": "1"}
    env = {f"OMPI_MCA_{key}": value for key, value in settings.items()} | harness.MPI_AS_ROOT
    command = ["mpirun", "-n", "2", *SCENARIO.command(*arguments)]
    result = harness.run(command, "exitcode=0", env, timeout=40)
    if result.status == 77:
        pytest.skip("this Open MPI is not CUDA-aware")
    assert result.status == 0, result.stdout + result.stderr
    return result


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_messages_arrive_and_nothing_is_reported(transport):
    result = run(transport, "fixed")
    result.assert_clean()
    assert sum(s["coverage"]["launches_exact"] > 0 for s in result.of("summary")) == 2


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_bug_is_caught_in_both_ranks(transport):
    findings = run(transport).findings
    assert [finding["kind"] for finding in findings] == 2 * ["out-of-bounds-write"]
    assert all(SCENARIO.marked("BUG") & lines_in(f["stack"], SCENARIO.source) for f in findings)
