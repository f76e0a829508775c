"""Kernels compiled at run time get checks and lines, with no flag and with warm caches."""

import importlib.util
import os
import subprocess
import sys

import pytest

import harness
from gpu_harness import HERE, program

CACHES = ["CUPY", "PYCUDA", "NUMBA", "TRITON", "TORCHINDUCTOR"]


def run_warm(script, package, folder):
    """Runs it natively, then correctly under us; returns a function that runs it with its bug."""
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"no {package}")
    command = [sys.executable, HERE / "jit" / script]
    env = {f"{name}_CACHE_DIR": str(folder) for name in CACHES}
    native = subprocess.run(
        [*command, "fixed"], env=os.environ | env, capture_output=True, text=True, check=True
    )
    compiled = {f: f.read_bytes() for f in folder.rglob("*") if f.suffix in (".cubin", ".nbc")}
    assert compiled

    correct = harness.run([*command, "fixed"], env=env)
    correct.assert_clean()
    assert correct.stdout == native.stdout
    assert any(s["coverage"]["launches_exact"] for s in correct.of("summary")), correct.stderr
    assert {file: file.read_bytes() for file in compiled} == compiled
    return lambda: harness.run(command, env=env)


def quoted_line(finding):
    kernel = finding["kernel"]
    (frame,) = [f for f in kernel["device_stack"] if f["file"] == kernel["file"]]
    return kernel["line"], frame["source"]


ATOMIC_LINE = (3, "atomicAdd(&out[threadIdx.x], threadIdx.x);")


def test_pycuda(tmp_path):
    result = run_warm("pycuda_kernel.py", "pycuda", tmp_path)()
    assert quoted_line(result.only("out-of-bounds-write")) == ATOMIC_LINE, result.stderr


def test_cupy(tmp_path):
    result = run_warm("cupy_kernels.py", "cupy", tmp_path)()
    raw, elementwise = result.findings
    assert quoted_line(raw) == ATOMIC_LINE, result.stderr
    assert "out[i] = i" in quoted_line(elementwise)[1], result.stderr


@pytest.mark.parametrize("package", ["numba", "triton"])
def test_python_kernel_is_reported_at_its_python_line(tmp_path, package):
    script = f"{package}_kernel.py"
    result = run_warm(script, package, tmp_path)()
    kernel = result.only("out-of-bounds-write")["kernel"]
    assert harness.is_at(kernel, HERE / "jit" / script, "ACCESS"), result.stderr


def test_torch_compile(tmp_path):
    run_warm("torch_compile.py", "triton", tmp_path)


def test_nvrtc():
    harness.run([program("nvrtc_program"), "fixed"]).assert_clean()
    kernel = harness.run([program("nvrtc_program")]).only("out-of-bounds-write")["kernel"]
    assert (os.path.basename(kernel["file"]), kernel["line"]) == ("count_up.cu", 3)
