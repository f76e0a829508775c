"""NVIDIA's disassembler reads back what the patcher writes, and agrees with its decoder."""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, REPOSITORY

sys.path.append(str(REPOSITORY / "tests" / "gpu"))
from generated_kernels import program

NVDISASM = shutil.which("nvdisasm") or next(Path(sys.prefix).rglob("bin/nvdisasm"), None)
pytestmark = pytest.mark.skipif(
    not (NVDISASM and shutil.which("nvcc")), reason="needs nvcc and nvdisasm"
)
ACCESS = re.compile(r"(?:@\S+ )?(LD|ST)([GS]?)(\.\S*)? ")
# The generated kernels' arrays, by their place in the parameters.
A, B, OUT = 0, 8, 24


def patch(cubin):
    command = [BUILD / "programs" / "patch_cubin", cubin, cubin.with_suffix(".patched")]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def disassemble(cubin):
    done = subprocess.run([NVDISASM, "-c", cubin], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    sections = re.split(r"^\.text\.(\S+):$", done.stdout, flags=re.MULTILINE)
    listings = (re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", text) for text in sections[2::2])
    return dict(zip(sections[1::2], listings))


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    source = tmp_path_factory.mktemp("patching") / "kernels.cu"
    source.write_text(program(seed=7, kernels=25))
    result = source.with_suffix(".cubin")
    subprocess.run(["nvcc", "-w", "-arch=sm_90", "-cubin", source, "-o", result], check=True)
    return result


@pytest.fixture(scope="module")
def kernels(cubin):
    return [json.loads(line) for line in patch(cubin).stdout.splitlines()]


def test_every_global_access_is_a_site_with_its_size_direction_and_root(cubin, kernels):
    listings = disassemble(cubin)
    assert len(kernels) == 25
    for kernel in kernels:
        assert (kernel["skipped"], kernel["unchecked"]) == ("", 0)
        sites = {site["offset"] // 16: site for site in kernel["sites"]}
        for index, text in enumerate(listings[kernel["name"]]):
            access = ACCESS.match(text)
            if access is None or (access[2] == "S" and index not in sites):
                continue  # One test stands for several accesses of shared memory.
            site = sites.pop(index)
            bits = re.search(r"\.(64|128)", access[3] or "")
            assert site["size"] == (int(bits[1]) // 8 if bits else 4), text
            assert (site["writes"], site["shared"]) == (access[1] == "ST", access[2] == "S"), text
            if access[1] + access[2] == "STG":
                assert OUT in site["roots"], text
            if access[1] + access[2] == "LD":
                assert not {A, B, OUT} & set(site["roots"]), text
        assert sites == {}


def test_the_original_code_stays_in_place_and_the_new_code_is_valid(cubin, kernels):
    def plain(text):
        return re.sub(r"\.reuse|`\(.*\)", "", text)

    before, after = disassemble(cubin), disassemble(cubin.with_suffix(".patched"))
    for kernel in kernels:
        old, new = before[kernel["name"]], after[kernel["name"]]
        copies = set(map(plain, new[len(old) :]))
        for was, now in list(zip(old, new))[1:]:
            assert plain(was) == plain(now) or (now.startswith("BRA") and plain(was) in copies)
        assert sum("DSETP" in text for text in new) >= 2
        assert not any("INVALID" in text or "?" in text for text in new)


def test_a_damaged_cubin_is_refused_or_patched_but_never_a_crash(cubin, tmp_path):
    rng, whole, damaged = random.Random(1), cubin.read_bytes(), tmp_path / "damaged.cubin"
    for _ in range(150):
        data = bytearray(whole)
        for _ in range(rng.choice([1, 30, 1000])):
            data[rng.randrange(len(data))] = rng.randrange(256)
        damaged.write_bytes(data)
        assert patch(damaged).returncode in (0, 1)
