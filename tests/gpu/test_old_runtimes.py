"""Programs on runtimes before CUDA 12. OLD_RUNTIMES names a folder with their libcudart files."""

import os
import struct
import subprocess
from pathlib import Path

import pytest

import harness
from gpu_harness import HERE

SOURCE = HERE / "old_runtime" / "program.c"
RUNTIMES = sorted(Path(os.environ.get("OLD_RUNTIMES", "/none")).glob("libcudart*"))


def fatbin_of_ptx():
    """Today's fatbinary refuses so old a GPU."""
    ptx = (SOURCE.parent / "kernel.ptx").read_bytes()
    ptx += bytes(8 - len(ptx) % 8)
    entry = struct.pack("<HHIQ6I3Q", 1, 0x101, 80, len(ptx), 0, 64, 0x60002, 30, 0, 0, 0x11, 0, 0)
    entry += struct.pack("<4I", 72, 0, 0, 0)  # No options for ptxas.
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry + ptx)) + entry + ptx


@pytest.mark.parametrize("code", ["ptx", "machine code"])
@pytest.mark.parametrize("runtime", RUNTIMES, ids=lambda path: path.name)
def test_an_off_by_one_read_is_reported_with_its_thread_and_line(runtime, code, tmp_path):
    fatbin, program = tmp_path / "kernel.fatbin", tmp_path / "program"
    if code == "ptx":
        fatbin.write_bytes(fatbin_of_ptx())
    else:
        command = ["nvcc", "-fatbin", "-arch=native", SOURCE.parent / "kernel.ptx", "-o", fatbin]
        subprocess.run(command, check=True)
    command = ["gcc", "-g", SOURCE, runtime, f"-Wl,-rpath,{runtime.parent}", "-o", program]
    subprocess.run([*command, "-ldl", "-lrt", "-pthread"], cwd=tmp_path, check=True)
    assert subprocess.run([program, "100"], check=False).returncode == 0

    harness.run([program, "100"]).assert_clean()
    finding = harness.run([program, "101"]).only("out-of-bounds-read")
    assert finding["kernel"]["thread"] == [100, 0, 0]
    assert harness.passes_through(finding["stack"], SOURCE, "BUG")

    subprocess.run(["strip", program], check=True)
    finding = harness.run([program, "101"]).only("out-of-bounds-read")
    assert finding["kernel"]["thread"] == [100, 0, 0]
