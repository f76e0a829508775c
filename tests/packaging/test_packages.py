"""The packages in dist/ do the main job outside the checkout, under old glibcs too."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import harness

DIST = harness.REPOSITORY / "dist"
pytestmark = pytest.mark.skipif(not DIST.exists(), reason="scripts/package has not been run")


def call(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout


@pytest.fixture(params=["*.tar.gz", "*.deb", "*manylinux_2_28_x86_64.whl"])
def prefix(request, tmp_path):
    (package,) = DIST.glob(request.param)
    folder = tmp_path / "unpacked"
    if package.suffix == ".deb":
        call("dpkg-deb", "--extract", package, folder)
    elif package.suffix == ".whl":
        call(sys.executable, "-m", "pip", "install", "--no-index", "--target", folder, package)
    else:
        shutil.unpack_archive(package, folder)
    (library,) = folder.rglob("libcudaguard.so")
    return library.parent.parent


def test_nothing_needs_a_newer_glibc_or_the_build_machine(prefix):
    for binary in [prefix / "bin" / "cudaguard", *prefix.rglob("*.so*")]:
        dynamic = call("readelf", "--dynamic", "--version-info", "--wide", binary)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", dynamic))) <= 28, binary
        for path in re.findall(r"r(?:un)?path: \[(.*)\]", dynamic):
            assert all(part.startswith("$ORIGIN") for part in path.split(":")), binary
        for needed in re.findall(r"Shared library: \[(.*)\]", dynamic):
            assert re.match(r"cudaguard-|ld-linux|lib(c|m|dl|rt|pthread)\.so", needed), binary


@pytest.mark.parametrize("glibc", ["2.28", "2.34"])
def test_the_planted_bug_is_found(prefix, glibc, tmp_path):
    tools = harness.REPOSITORY / ".venv"
    libraries = tools / f"glibc-{glibc}" / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
    if not libraries.exists():
        pytest.skip("scripts/setup --ci has not been run")
    program = shutil.copy(harness.BUILD / "programs" / "sliced_sgemm", tmp_path)
    launcher = prefix / "bin" / "cudaguard"
    for executable in program, launcher:
        call("patchelf", "--set-interpreter", libraries / "ld-linux-x86-64.so.2", executable)
    search_path = [libraries, harness.STAND_IN, tools / "toolchain" / "lib"]

    def run(*arguments):
        return subprocess.run(
            [launcher, program, *arguments],
            env=os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, search_path))},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )

    assert f"version {glibc}" in call(libraries / "ld-linux-x86-64.so.2", libraries / "libc.so.6")
    correct, buggy = run(), run("--bug")
    assert correct.returncode == 0, correct.stderr
    assert buggy.returncode == harness.EXIT_ON_ERROR, buggy.stderr
    assert re.search(r"main .*sliced_sgemm\.\w+:\d+", buggy.stderr)
