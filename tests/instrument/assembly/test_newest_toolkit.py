"""What the newest nvcc makes is rewritten, patched and assembled for every GPU."""

import json
import re
from pathlib import Path

import pytest
from test_assembly import EVERY_GPU, run

from harness import BUILD, NEWEST_CUDA

TOOLS = NEWEST_CUDA / "bin"
pytestmark = pytest.mark.skipif(not TOOLS.exists(), reason="needs scripts/setup --ci")


def rewritten_and_assembled(ptx, target, folder):
    checked = folder / "checked.ptx"
    checked.write_text(run(BUILD / "programs" / "rewrite_ptx", text=ptx).stdout)
    run(TOOLS / "ptxas", f"-arch=sm_{target}", checked, "-o", folder / "checked.cubin")
    return checked.read_text()


@pytest.mark.parametrize("sm", EVERY_GPU)
def test_thrust_and_cub(sm, tmp_path):
    ptx, cubin = tmp_path / "scans.ptx", tmp_path / "scans.cubin"
    run(TOOLS / "nvcc", f"-arch=sm_{sm}", "-ptx", Path(__file__).with_name("scans.cu"), "-o", ptx)
    assert "call __cudaguard_judge" in rewritten_and_assembled(ptx.read_text(), sm, tmp_path)
    run(TOOLS / "ptxas", f"-arch=sm_{sm}", ptx, "-o", cubin)
    lines = run(BUILD / "programs" / "patch_cubin", cubin, tmp_path / "patched").stdout.splitlines()
    kernels = [k for k in map(json.loads, lines) if "EmptyKernel" not in k["name"]]
    assert kernels and [k["skipped"] for k in kernels if k["skipped"]] == []


@pytest.mark.parametrize(
    ("statement", "size"),
    [
        ("ld.global.v8.b32 {%r1, %r2, %r3, _, _, _, _, _}, [%a]", 12),
        ("st.global.v8.b32 [%a], {%r0, %r0, %r0, %r0, %r0, %r0, %r0, _}", 28),
        ("st.async.release.gpu.global.u64 [%a], %a", 8),
        ("red.async.release.gpu.global.add.u32 [%a], %r0", 4),
        ("multimem.st.relaxed.gpu.global.u32 [%a], %r0", 4),
        ("multimem.ld_reduce.relaxed.gpu.global.add.u32 %r1, [%a]", 4),
        ("ld.global.u32 %r1, [%a].unified", 4),
        # A size of 0 stands for one that is in a register.
        ("st.bulk.weak [%a], %a, 0", 0),
        (
            "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.ignore_oob"
            " [tile], [%a], 32, 0, %r0, [tile+128]",
            0,
        ),
        (
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
            " [%r0], [%a], 48, [%r1], 3",
            48,
        ),
    ],
)
def test_newer_accesses_are_checked_with_their_size(statement, size, tmp_path):
    ptx = f""".version 9.5
        .target sm_100a
        .address_size 64
        .visible .entry k(.param .u64 a, .param .u32 n) {{
        .reg .b64 %a; .reg .b32 %r<4>; .shared .align 16 .b8 tile[256];
        ld.param.u64 %a, [a]; ld.param.u32 %r0, [n];
        {statement}; ret; }}"""
    checked = rewritten_and_assembled(ptx, "100a", tmp_path)
    assert int(re.search(r"accesses_k\[\d+\] = \{0,(\d+)", checked)[1]) == size
