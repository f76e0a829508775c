"""Checked kernels compute the very bits that the originals do."""

import shutil
import subprocess

import pytest

import harness
from generated_kernels import program

KERNELS = 150


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("flags", [["-lineinfo"], []], ids=["ptx", "machine_code"])
def test_generated_kernels_give_native_results(seed, flags, tmp_path):
    if shutil.which("nvcc") is None:
        pytest.skip("no nvcc")
    source, binary = tmp_path / "kernels.cu", tmp_path / "kernels"
    source.write_text(program(seed, KERNELS))
    subprocess.run(
        ["nvcc", "-w", "-arch=native", *flags, source, "-o", binary], check=True, timeout=120
    )
    native = subprocess.run([binary], capture_output=True, text=True, check=True, timeout=60).stdout
    checked = harness.run([binary])
    checked.assert_clean()
    pairs = zip(native.split(), checked.stdout.split())
    assert [i for i, (wanted, got) in enumerate(pairs) if wanted != got] == []
    assert len(checked.stdout.split()) == KERNELS
    assert checked.coverage["launches_exact"] >= KERNELS * 0.7
