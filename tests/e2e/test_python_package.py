"""The Python package: its commands and its pytest plugin, laid out as the wheel installs them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import harness

PROGRAMS = Path(__file__).parent / "python"
TESTS = """
import subprocess, sys
import pytest
import device

device.start()

@pytest.mark.parametrize("size", [100, 101, 99, 102])
def test_clear(size):
    device.clear(device.allocate(100), size)

@pytest.mark.xfail
def test_expected_to_fail_otherwise():
    device.clear(device.allocate(100), 101)
    assert False

def test_child():
    subprocess.run([sys.executable, "-m", "frames", "overrun"])

def test_last():
    pass
"""


def install(site):
    """Returns a function that runs Python with the package in `site`."""
    package = shutil.copytree(harness.REPOSITORY / "python" / "cudaguard", site / "cudaguard")
    for folder in ("bin", "lib"):
        (package / folder).symlink_to(harness.BUILD / folder)
    settings = {
        "PYTHONPATH": f"{site}:{PROGRAMS}",
        "LD_LIBRARY_PATH": str(harness.STAND_IN),
        "PYTEST_PLUGINS": "cudaguard.pytest_plugin",
    }

    def python(*arguments, cwd=None):
        command, env = [sys.executable, *arguments], os.environ | settings
        return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=60)

    return python


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return install(tmp_path_factory.mktemp("site"))


@pytest.mark.parametrize(
    "arguments",
    [
        ["frames.py"],
        ["-m", "frames"],
        ["--leaks=0", "frames.py"],
        ["--", "frames.py"],
        ["--", sys.executable, "frames.py"],
        ["env", sys.executable, "frames.py"],
        ["--leaks=0", "env", sys.executable, "-m", "frames"],
    ],
)
def test_runs_a_script(python, arguments):
    done = python("-m", "cudaguard", *arguments, "overrun", cwd=PROGRAMS)
    assert done.returncode == harness.EXIT_ON_ERROR, done.stderr
    assert "device.clear(device.allocate(100), 101)" in done.stderr


def test_script_keeps_its_arguments_and_status(python):
    done = python("-m", "cudaguard", "-c", "import sys; sys.exit(len(sys.argv))", "--", "a.py")
    assert done.returncode == 3


@pytest.mark.parametrize("flags", [[], ["-n", "2"]], ids=["serial", "xdist"])
def test_finding_fails_exactly_its_test(python, tmp_path, flags):
    if flags:
        pytest.importorskip("xdist")
    (tmp_path / "test_it.py").write_text(TESTS)
    done = python("-m", "pytest", "--cudaguard", "--junitxml=out.xml", *flags, cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    cases = list(ElementTree.parse(tmp_path / "out.xml").iter("testcase"))
    failures = {case.get("name"): text for case in cases if (text := case.findtext("failure"))}
    assert len(cases) == 7
    assert set(failures) == {
        *("test_clear[101]", "test_clear[102]"),
        *("test_expected_to_fail_otherwise", "test_child"),
    }
    assert all("error[out-of-bounds-write]" in text for text in failures.values())
    assert not any("pluggy" in text for text in failures.values())


@pytest.mark.parametrize(("selected", "status"), [("100", 0), ("101", 1)])
def test_plugin_under_the_launcher_leaves_it_the_records(python, tmp_path, selected, status):
    (tmp_path / "test_it.py").write_text(TESTS)
    pytest_command = ["-m", "pytest", "--cudaguard", "-k", selected]
    done = python("-m", "cudaguard", "--require-coverage", *pytest_command, cwd=tmp_path)
    assert done.returncode == status, done.stdout + done.stderr
    assert f"cudaguard: {status} error" in done.stderr
    assert "nothing was checked" not in done.stderr


def test_plugin_works_from_a_path_with_a_space(tmp_path):
    python = install(tmp_path / "my site")
    (tmp_path / "test_it.py").write_text(TESTS)
    done = python("-m", "pytest", "--cudaguard", "test_it.py", cwd=tmp_path)
    assert "4 failed, 3 passed" in done.stdout, done.stdout + done.stderr


def test_plugin_is_idle_without_its_flag(python, tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    assert python("-m", "pytest", cwd=tmp_path).returncode == 0
