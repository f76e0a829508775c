"""What the rewriter makes of real compiler output assembles for every GPU that we support."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, REPOSITORY

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc and ptxas")

EVERY_GPU = (75, 80, 86, 89, 90, 100, 120)
SCENARIOS = "tests/gpu/scenarios"
SMALL_SOURCES = [
    *(f"examples/{path.name}" for path in sorted(REPOSITORY.glob("examples/*.cu"))),
    *(f"bench/kernels/{name}.cu" for name in ("dense", "irregular", "streaming")),
]


def run(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def compile_to_ptx(source, folder, architecture, flag="-lineinfo"):
    ptx = folder / "original.ptx"
    flags = ("-std=c++20", "--extended-lambda", f"-I{REPOSITORY}", f"-arch=compute_{architecture}")
    run("nvcc", *flags, flag, "-ptx", REPOSITORY / source, "-o", ptx)
    return ptx


def assemble_with_checks(ptx, folder, gpus, *flags):
    checked = folder / "checked.ptx"
    # As in a link, where each function must fit the registers of each kernel.
    cap = ["--maxrregcount=32"] if flags else []
    for gpu in gpus:
        ptxas = ("ptxas", "-v", f"-arch=sm_{gpu}", *flags, *cap, "-o", folder / "out")
        usage = re.findall(r"entry function '(\S+)'.*?Used (\d+)", run(*ptxas, ptx).stderr, re.S)
        rewrite = (BUILD / "programs" / "rewrite_ptx", *flags, *map("=".join, usage))
        checked.write_text(run(*rewrite, text=ptx.read_text()).stdout)
        run(*ptxas, checked)
    return checked.read_text()


@pytest.mark.parametrize("source", SMALL_SOURCES)
def test_examples_and_benchmarks(source, tmp_path):
    ptx = compile_to_ptx(source, tmp_path, 75)
    checked = assemble_with_checks(ptx, tmp_path, EVERY_GPU)
    assert ("call __cudaguard_judge" in checked) == (".entry" in ptx.read_text())


@pytest.mark.parametrize(
    ("source", "gpus"), [("bench/kernels/library.cu", (75, 90)), (f"{SCENARIOS}/thrust.cu", (120,))]
)
def test_cub_and_thrust(source, gpus, tmp_path):
    ptx = compile_to_ptx(source, tmp_path, 75)
    assert "call __cudaguard_judge" in assemble_with_checks(ptx, tmp_path, gpus)


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("kernel_correct", "-lineinfo"),
        ("kernel_correct", "-G"),
        ("kernel_correct", "-rdc=true"),
        ("kernel_features", "-lineinfo"),
    ],
)
def test_language_features(name, flag, tmp_path):
    ptx = compile_to_ptx(f"{SCENARIOS}/{name}.cu", tmp_path, 90, flag)
    flags = ["--compile-only"] if flag == "-rdc=true" else []
    assert "call __cudaguard_judge" in assemble_with_checks(ptx, tmp_path, (90,), *flags)


def test_ptx_of_old_toolkits(tmp_path):
    ptx = Path(__file__).with_name("legacy.ptx")
    assert assemble_with_checks(ptx, tmp_path, EVERY_GPU).count("call __cudaguard_judge") >= 2
