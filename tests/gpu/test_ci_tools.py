"""A stripped example through the launcher, CTest, mpirun, torchrun and the HTML page."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import harness
from gpu_harness import program
from launcher_harness import CUDAGUARD, execute, merged, output_of, report

pytestmark = pytest.mark.usefixtures("in_empty_folder")

SOURCE = harness.REPOSITORY / "examples" / "sliced_sgemm.cc"


def on_gpu(*command, **keywords):
    return execute(*command, env=os.environ | harness.MPI_AS_ROOT, **keywords)


@pytest.fixture
def app(tmp_path):
    output_of("objcopy", "--only-keep-debug", program("sliced_sgemm"), tmp_path / "symbols")
    output_of("strip", program("sliced_sgemm"), "-o", tmp_path / "app")
    return tmp_path / "app"


def test_the_launcher_and_the_html_page(app):
    assert on_gpu(CUDAGUARD, "--require-coverage", "--fail-on=warning", "--", app).returncode == 0
    done = on_gpu(CUDAGUARD, "--json=out", "--", "sh", "-c", "$0 --bug; true", app)
    assert done.returncode == 86, done.stderr
    (found,) = merged("--debug-path=symbols", "out")["findings"]
    assert harness.is_at(found["stack"][0], SOURCE, "BUG")
    assert "Outside the allocation: column 3." in report("html", "--debug-path=symbols", "out")


@pytest.mark.parametrize("flag", ["--suppressions=rules", "--baseline=out"])
def test_an_accepted_over_read_meets_no_guard(app, flag):
    on_gpu(CUDAGUARD, "--json=out", "--gen-suppressions=rules", "--", app, "--bug")
    done = on_gpu(CUDAGUARD, flag, "--", app, "--bug")
    assert done.returncode == 0 and "0 errors" in done.stderr, done.stderr


def test_ctest_memcheck(app):
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(user NONE)\ninclude(CTest)\n"
        f"add_test(NAME buggy COMMAND {app} --bug)\n"
    )
    checker = ["-DMEMORYCHECK_TYPE=CudaSanitizer", f"-DMEMORYCHECK_COMMAND={CUDAGUARD}"]
    output_of("cmake", "-G", "Ninja", "-B", "build", *checker)
    assert "out-of-bounds-read - 1" in on_gpu("ctest", "-T", "memcheck", cwd="build").stdout


@pytest.mark.parametrize("starter", ["mpirun", "torchrun"])
def test_ranks_fold_into_one_finding(app, starter):
    launcher = [CUDAGUARD, "--json=out.%r", "--exitcode=0", "--"]
    if starter == "mpirun":
        if not shutil.which("mpirun"):
            pytest.skip("no mpirun")
        command = ["mpirun", "-n", "2", *launcher]
    else:
        pytest.importorskip("torch")
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
        command = [*launcher, *torchrun, "--nproc-per-node=2", "--no-python"]
    done = on_gpu(*command, app, "--bug")
    assert done.returncode == 0, done.stderr
    (found,) = merged("out.0", "out.1")["findings"]
    assert [process["rank"] for process in found["processes"]] == [0, 1]


def test_the_trace_shows_launches_calls_and_findings(app):
    on_gpu(CUDAGUARD, "--trace=trace", "--", "sh", "-c", "$0; $0 --bug", app)
    events = json.loads(Path("trace").read_text())["traceEvents"]
    assert {"launch", "kernel", "library", "finding"} <= {event.get("cat") for event in events}


def test_doctor_finds_the_gpu_and_the_ptx():
    done = on_gpu(CUDAGUARD, "doctor", program("unpack_samples"))
    assert done.returncode == 0 and "in 1 of 1 module" in done.stdout, done.stdout
