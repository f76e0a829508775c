"""Finds an interpreter of each Python version, on PATH or among pyenv's."""

import functools
import subprocess

import pytest

SUPPORTED = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]


def _output(*command):
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return ""


@functools.cache
def _find(name):
    # pyenv's stand-ins on PATH fail for every version but the selected ones.
    on_path = _output(name, "-c", "import sys; print(sys.executable)")
    return (on_path or _output("pyenv", "whence", "--path", name)).splitlines()


def interpreter(version):
    """Skips the test if there is none."""
    found = _find(f"python{version}")
    return found[-1] if found else pytest.skip(f"python{version} is not installed")
