"""Each script in scripts/ is given an installation, and exits with 0 if all is right."""

import os
import shutil
import subprocess

import pytest

import harness
from gpu_harness import HERE


@pytest.mark.parametrize("script", sorted(HERE.glob("scripts/*.sh")), ids=lambda path: path.stem)
def test_script_holds(script):
    if shutil.which("nvcc") is None:
        pytest.skip("no nvcc")
    if "Needs root" in script.read_text() and os.geteuid() != 0:
        pytest.skip("needs root")
    done = subprocess.run(
        ["sh", script, harness.BUILD], capture_output=True, text=True, timeout=180, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
