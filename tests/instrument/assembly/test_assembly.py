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


def test_simple_kernels_do_not_spill_to_make_room_for_the_slow_path(tmp_path):
    assemble_with_checks(
        compile_to_ptx("bench/kernels/streaming.cu", tmp_path, 90), tmp_path, (90,)
    )
    checked = tmp_path / "checked.ptx"
    log = run("ptxas", "-v", "-arch=sm_90", checked, "-o", tmp_path / "out").stderr
    assert re.findall(r"(\d+) bytes spill stores", log) == ["0"] * 5
    # Such accesses of the frame would pass the nearest cache by.
    assert not re.search(r"(ld|st)\.volatile\.[usb]\d", checked.read_text())


def checked_cuda(text, folder):
    source = folder / "kernel.cu"
    source.write_text(text)
    return assemble_with_checks(compile_to_ptx(source, folder, 90), folder, (90,))


def test_lanes_wait_for_each_other_with_a_mask_that_ptxas_cannot_take_as_uniform(tmp_path):
    checked = checked_cuda(
        "__global__ void Add(volatile int** p) { *p[threadIdx.x] += 1; }", tmp_path
    )
    masks = re.findall(r"bar\.warp\.sync (%\w+);", checked[checked.index(".entry") :])
    assert masks
    for mask in masks:
        assert f"or.b32 {mask}," in checked


def test_a_run_of_votes_with_a_literal_mask_has_one_hook(tmp_path):
    def branches(votes):
        vote = 'asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 5; '
        vote += 'vote.sync.ballot.b32 %0, p, 0xffffffff; }" : "+r"(x));'
        body = f"__shared__ int s[32]; int x = s[*p]; {vote * votes} s[threadIdx.x] = x;"
        return checked_cuda(f"__global__ void Vote(int* p) {{ {body} }}", tmp_path).count(" bra ")

    assert branches(8) == branches(1)


def test_a_kernel_does_not_come_to_depend_on_the_heap(tmp_path):
    checked_cuda(
        """struct Owner { __device__ virtual void Drop(void* p) { free(p); } };
        extern "C" __global__ void Plain(int* p) { *p = 1; }
        extern "C" __global__ void Make(Owner* p, Owner** q) { *q = new (p) Owner; }""",
        tmp_path,
    )
    symbols = run("readelf", "-sW", tmp_path / "out").stdout
    assert "$Make$_ZN5Owner4Drop" in symbols
    assert "$Plain$_ZN5Owner4Drop" not in symbols


def test_cub_sort(tmp_path):
    ptx = compile_to_ptx("bench/kernels/library.cu", tmp_path, 75)
    assert "call __cudaguard_judge" in assemble_with_checks(ptx, tmp_path, (90,))


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("kernel_correct", "-lineinfo"),
        ("kernel_correct", "-G"),
        ("kernel_correct", "-rdc=true"),
        ("kernel_features", "-lineinfo"),
        ("newer_features", "-lineinfo"),
        ("device_launches", "-rdc=true"),
    ],
)
def test_language_features(name, flag, tmp_path):
    ptx = compile_to_ptx(f"{SCENARIOS}/{name}.cu", tmp_path, 90, flag)
    flags = ["--compile-only"] if flag == "-rdc=true" else []
    assert "call __cudaguard_judge" in assemble_with_checks(ptx, tmp_path, (90,), *flags)


def test_ptx_of_old_toolkits(tmp_path):
    ptx = Path(__file__).with_name("legacy.ptx")
    assert assemble_with_checks(ptx, tmp_path, EVERY_GPU).count("call __cudaguard_judge") >= 2


UNUSUAL_CUDA = {
    "pointers to functions of a word and of a struct": """
        struct Word { int value; };
        __device__ __noinline__ int OfInt(int x) { return x + 1; }
        __device__ __noinline__ int OfWord(Word x) { return x.value * 2; }
        __device__ int (*of_int)(int) = OfInt;
        __device__ int (*of_word)(Word) = OfWord;
        __global__ void Call(int* p) { p[0] = of_int(p[1]) + of_word({p[2]}); }""",
    "a table of kernels": """
        __global__ void Fill(int* p) { p[threadIdx.x] = 1; }
        __device__ void (*kernels[])(int*) = {Fill};""",
    "a variadic function": """
        #include <cstdarg>
        __device__ __noinline__ int Pick(int* p, ...) {
          va_list list;
          va_start(list, p);
          return p[va_arg(list, int)];
        }
        __global__ void Call(int* p) { p[0] = Pick(p, 1); }""",
}


@pytest.mark.parametrize("name", UNUSUAL_CUDA)
def test_unusual_cuda(name, tmp_path):
    assert "call __cudaguard_judge" in checked_cuda(UNUSUAL_CUDA[name], tmp_path)


UNUSUAL_PTX = {
    "a loop's index from a float whose bits are an integer literal": """
        mov.b32 %r1, 1065353216; cvt.rn.f32.s32 %r2, %r0; mov.b32 %r3, 0;
        again: mul.f32 %r4, %r2, %r1; cvt.rzi.s32.f32 %r5, %r4; add.s32 %r6, %r5, %r3;
        mad.wide.s32 %d1, %r6, 4, %d0; st.global.u32 [%d1], 1;
        add.s32 %r3, %r3, 1; setp.lt.s32 %p, %r3, %r0; @%p bra again;""",
    "a loop's index from the low half of a register": """
        mov.b64 %d1, 0;
        again: cvt.s64.s32 %d2, %d1; add.s64 %d3, %d0, %d2; st.global.u8 [%d3], 1;
        add.s64 %d1, %d1, 1; setp.lt.s64 %p, %d1, 99; @%p bra again;""",
    "one vector type in two spellings": """
        .reg .v2 .f32 u; .reg .v2.f32 v;
        ld.global.v2.f32 u, [%d0]; mov.v2.f32 v, u; st.global.v2.f32 [%d0+8], v;""",
    "floats with exponents": """
        mov.f32 %r1, 1.5e-3; add.f32 %r2, %r1, 2E+4; mul.f32 %r3, %r2, 1e3;
        st.global.f32 [%d0+0x1e-2], %r3;""",
    "rarer syntax": """
        .shared .u32 x[4], y; ld.shared.u32 %r1, x[WARP_SZ % 5]; st.shared.u32 [y], %r1;
        t: .branchtargets L<2>; brx.idx %r0, t; L0: st.global.u32 [%d0], 1 ? 2 : 3; L1:""",
    "wmma without .aligned": """
        wmma.load.c.sync.row.m16n16k16.f16 {%r1, %r2, %r3, %r4}, [%d0], %r0;
        wmma.store.d.sync.row.m16n16k16.f16 [%d0], {%r1, %r2, %r3, %r4}, %r0;""",
}


@pytest.mark.parametrize("name", UNUSUAL_PTX)
def test_unusual_ptx(name, tmp_path):
    ptx = tmp_path / "unusual.ptx"
    ptx.write_text(f"""
        .version 6.0
        .target sm_70
        .address_size 64
        .visible .entry k(.param .u64 a, .param .u32 n) {{
        .reg .b64 %d<9>; .reg .b32 %r<9>; .reg .pred %p;
        ld.param.u64 %d0, [a]; ld.param.u32 %r0, [n];
        {UNUSUAL_PTX[name]}
        ret; }}""")
    assert "call __cudaguard_judge" in assemble_with_checks(ptx, tmp_path, (90,))
