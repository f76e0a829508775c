"""A kernel that is taken out of its cubin reads back as it was, and one with state is not."""

import random
import re
import shutil
import subprocess

import pytest
from test_patching import NVDISASM, patch

from harness import BUILD, REPOSITORY

pytestmark = pytest.mark.skipif(
    not (NVDISASM and shutil.which("nvcc")), reason="needs nvcc and nvdisasm"
)
SOURCE = REPOSITORY / "tests" / "kernels" / "programs" / "many_kernels.cu"


def compiled(source, folder, *flags):
    cubin = folder / "whole.cubin"
    subprocess.run(["nvcc", "-cubin", "-DSTEPS=3", *flags, source, "-o", cubin], check=True)
    return cubin


def separate(cubin):
    command = [BUILD / "programs" / "separate_cubin", cubin, cubin.parent]
    done = subprocess.run(command, capture_output=True, timeout=60, check=True)
    return done.stdout.decode(errors="replace").split()


def sections(cubin):
    """As the disassembler prints them, which is with names in place of the symbols' numbers."""
    done = subprocess.run([NVDISASM, cubin], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    pieces = re.split(r"^//-+ (\S+) +-+$", done.stdout, flags=re.MULTILINE)
    texts = (re.sub(r"\.L_(x_)?\d+", "LABEL", text).split() for text in pieces[2::2])
    return dict(zip(pieces[1::2], texts, strict=True))


def bytes_by_label(words):
    """The values in a section of variables, with the padding between them left out."""
    pieces = re.split(r"(\S+):", " ".join(words))
    values = (re.findall(r"0x\w\w\b", text) for text in pieces[2::2])
    return {name: value for name, value in zip(pieces[1::2], values, strict=True) if value}


def resources(words):
    pattern = r"nvinfo : (\w+) [^@]*@\((\S+)\) \S+ \.word (\w+)"
    return set(re.findall(pattern, " ".join(words)))


@pytest.mark.parametrize("sm", [75, 80, 86, 89, 90])
def test_each_kernel_without_state_reads_back_as_it_was(sm, tmp_path):
    cubin = compiled(SOURCE, tmp_path, f"-arch=sm_{sm}")
    kernels, whole = separate(cubin), sections(cubin)
    assert kernels == ["Say", *(f"_Z4StepILi{step}EEvPfi" for step in range(3))]
    for file, kept in [*enumerate([name] for name in kernels), ("all", kernels)]:
        part = sections(tmp_path / f"{file}.cubin")
        assert {name[6:] for name in part if name.startswith(".text.")} == set(kept)
        for name in whole:
            if name.endswith(tuple(kept)):
                assert part[name] == whole[name], name
        mine = {entry for entry in resources(whole[".nv.info"]) if entry[1] in kept}
        assert len(mine) == 3 * len(kept) and resources(part[".nv.info"]) == mine
        constants = bytes_by_label(whole[".nv.global.init"])
        assert constants.pop("weights") and bytes_by_label(part[".nv.global.init"]) == constants
        assert ".nv.global" not in part
        assert patch(tmp_path / f"{file}.cubin").stdout.count('"skipped":""') == len(kept)


@pytest.mark.parametrize(
    "flags",
    ["-DWITH_CONSTANT", "-lineinfo", "-rdc=true", "-arch=sm_100"],
)
def test_a_cubin_that_may_tie_its_kernels_together_stays_whole(flags, tmp_path):
    arch = [] if "arch" in flags else ["-arch=sm_90"]
    assert separate(compiled(SOURCE, tmp_path, *arch, flags)) == []


@pytest.mark.parametrize("sm", [75, 90])
@pytest.mark.parametrize(
    "stateful",
    [
        "__device__ bool flag; KERNEL { *data = flag; }",
        "__managed__ int shared; KERNEL { shared = *data; }",
        "KERNEL { static int calls; *data = ++calls; }",
        "__device__ int a[9], b[9]; KERNEL { *data = (*data ? a : b)[data[1]]; }",
        "__device__ int far[9]; KERNEL { *reinterpret_cast<int**>(data) = far + 3; }",
        "__device__ int n; __device__ __noinline__ int Next() { return ++n; }"
        "KERNEL { *data = Next(); }",
        '__device__ int n; KERNEL { printf("%d", n); }',
    ],
)
def test_a_kernel_with_state_stays_in_its_module(stateful, sm, tmp_path):
    source = tmp_path / "stateful.cu"
    kernel = stateful.replace("KERNEL", "__global__ void Stateful(int* data)")
    source.write_text(f"#include <cstdio>\n{kernel}")
    assert separate(compiled(source, tmp_path, f"-arch=sm_{sm}")) == []


def test_a_damaged_cubin_is_never_a_crash(tmp_path):
    cubin = compiled(SOURCE, tmp_path, "-arch=sm_90")
    rng, whole, separated = random.Random(1), cubin.read_bytes(), 0
    for _ in range(300):
        data = bytearray(whole)
        for _ in range(rng.choice([1, 30, 300])):
            data[rng.randrange(len(data))] = rng.randrange(256)
        cubin.write_bytes(data)
        separated += bool(separate(cubin))
    assert 50 < separated < 300
