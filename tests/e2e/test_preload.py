"""The thin library: harmless where CUDA is not used, and clear about what it cannot do."""

import os
import re
import shutil
import subprocess
import sys
import time

import pytest

from harness import BUILD, LIBRARY, REPOSITORY, run, run_on_stand_in

SCENARIOS = BUILD / "programs" / "driver_scenarios"
COMMANDS = [
    ["ls", "-l", REPOSITORY / "shim"],
    ["bash", "-c", "echo $((1 + 1)); (exit 4); echo $?; exec env true"],
    [
        sys.executable,
        "-c",
        "import ctypes, ssl, os; print(ctypes.CDLL(None).getpid() == os.getpid())",
    ],
    ["gcc", "-xc", "-S", "-o", "-", "/dev/null"],
]


def lines_of_ours(result):
    return [line for line in result.stderr.splitlines() if line.startswith("cudaguard")]


@pytest.mark.parametrize("command", COMMANDS, ids=["ls", "bash", "python", "gcc"])
def test_program_without_cuda_is_unchanged(command):
    native = subprocess.run(command, capture_output=True, text=True, check=True)
    result = run(command)
    assert (result.status, result.stdout, result.stderr) == (0, native.stdout, native.stderr)
    assert not result.records


def test_start_costs_under_three_milliseconds():
    def fastest(preload):
        times = []
        for _ in range(30):
            start = time.perf_counter()
            subprocess.run(["true"], env=os.environ | {"LD_PRELOAD": preload}, check=True)
            times.append(time.perf_counter() - start)
        return min(times)

    assert fastest(str(LIBRARY)) - fastest("") < 0.003


def needed(library):
    dynamic = subprocess.check_output(["readelf", "-d", library], text=True)
    return set(re.findall(r"NEEDED.*\[(.*)\]", dynamic))


def test_preload_needs_libc_alone():
    assert needed(LIBRARY) - {"libdl.so.2"} == {"libc.so.6"}


@pytest.mark.skipif("CUDAGUARD_TEST_PRELOAD" in os.environ, reason="it needs the sanitizer too")
def test_core_needs_only_glibc_and_its_own_bundle():
    names = needed(BUILD / "lib" / "cudaguard" / "libcudaguard-core.so")
    assert all(re.match(r"cudaguard-|lib(c|m|dl|rt|pthread)\.|ld-linux", name) for name in names), (
        names
    )


@pytest.mark.parametrize(
    ("options", "env", "status", "words"),
    [
        ("hlat_on_error=1", {}, 2, "halt_on_error"),
        ("log=/no/such/folder/log", {}, 2, "/no/such/folder/log"),
        ("", {"STAND_IN_DEVICES": "0"}, 1, "no usable GPU"),
    ],
)
def test_bad_start_is_one_line(options, env, status, words):
    result = run_on_stand_in([SCENARIOS, "Leak"], options, env)
    (line,) = lines_of_ours(result)
    assert result.status == status
    assert words in line


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a driver")
def test_missing_driver_is_one_line():
    script = "import ctypes\ntry: ctypes.CDLL('libcuda.so.1')\nexcept OSError as e: print(e)"
    result = run([sys.executable, "-c", script])
    (line,) = lines_of_ours(result)
    assert result.status == 0
    assert "no CUDA driver" in line
    assert "libcuda.so.1: cannot open" in result.stdout


def test_missing_core_fails_loudly(tmp_path):
    lonely = shutil.copy(LIBRARY, tmp_path)
    result = run_on_stand_in([SCENARIOS, "Leak"], env={"LD_PRELOAD": lonely})
    assert result.status == 2
    assert "cannot start" in result.stderr


def test_every_newer_signature_of_a_hooked_function_is_hooked():
    """Or cuGetProcAddress would hand out a hook of the wrong type."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    nvcc = re.search(r"CUDAToolkit_NVCC_EXECUTABLE:\w+=(.*)", cache)[1]
    header = os.path.join(os.path.dirname(os.path.realpath(nvcc)), "../include/cudaTypedefs.h")
    with open(header) as file:
        declared = {(n, int(v)) for n, v in re.findall(r"PFN_(cu\w+?)_v(\d+)\)", file.read())}
    rows = "".join(path.read_text() for path in (REPOSITORY / "shim").glob("*_hooks.inc"))
    hooked = {(n, int(v)) for n, v in re.findall(r"(cu\w+), (\d+), [\w<>]+\)", rows)}
    newer = {(n, v) for n, v in declared if any(n == name and v > first for name, first in hooked)}
    assert len(hooked) > 100
    assert newer <= hooked
