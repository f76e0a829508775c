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
GPUS = [75, 80, 86, 89, 90, 100, 120]
ACCESS = re.compile(r"(?:@\S+ )?(LD|ST|ATOM|RED)([GS]?|GSTS)(\.\S*)? ")
# The generated kernels' arrays, by their place in the parameters.
A, B, OUT = 0, 8, 24


def patch(cubin, lacks=""):
    command = [BUILD / "programs" / "patch_cubin", cubin, cubin.with_suffix(".patched"), lacks]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def disassemble(cubin):
    done = subprocess.run([NVDISASM, "-c", cubin], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    sections = re.split(r"^\.text\.(\S+):$", done.stdout, flags=re.MULTILINE)
    listings = (re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", text) for text in sections[2::2])
    return dict(zip(sections[1::2], listings))


@pytest.fixture(scope="module")
def ptx(tmp_path_factory):
    source = tmp_path_factory.mktemp("patching") / "kernels.cu"
    source.write_text(program(seed=7, kernels=15))
    result = source.with_suffix(".ptx")
    subprocess.run(["nvcc", "-w", "-arch=compute_75", "-ptx", source, "-o", result], check=True)
    return result


def compiled(source, sm, folder):
    result = folder / f"{source.stem}{sm}.cubin"
    subprocess.run(["nvcc", f"-arch=sm_{sm}", "-cubin", source, "-o", result], check=True)
    return result


@pytest.fixture(scope="module", params=GPUS)
def cubin(request, ptx):
    return compiled(ptx, request.param, ptx.parent)


@pytest.fixture(scope="module")
def kernels(cubin):
    return patched_kernels(cubin)


def patched_kernels(cubin, lacks=""):
    return [json.loads(line) for line in patch(cubin, lacks).stdout.splitlines()]


def size_of(modifiers):
    bits = re.search(r"\.[USF]?(8|16|64|128|256)\b", modifiers or "")
    return int(bits[1]) // 8 if bits else 4


def global_sites(kernel, listing):
    """Each access of the listing outside shared memory, with its site, which agrees with it."""
    assert (kernel["skipped"], kernel["unchecked"]) == ("", 0), kernel["name"]
    sites = {site["offset"] // 16: site for site in kernel["sites"] if not site["shared"]}
    for index, text in enumerate(listing):
        access = ACCESS.match(text)
        if access is None or access[2] == "S":
            continue
        site, is_atomic = sites.pop(index), access[1] in ("ATOM", "RED")
        # The word of an atomic may stand for one of its bytes.
        size = 1 if is_atomic and size_of(access[3]) == 4 else size_of(access[3])
        assert (site["size"], site["atomic"]) == (size, is_atomic), text
        assert site["writes"] == (access[1] != "LD"), text
        yield access[1] + access[2], site
    assert sites == {}
    for site in kernel["sites"]:
        assert not site["shared"] or ACCESS.match(listing[site["offset"] // 16])[2][-1] == "S"


def test_every_global_access_is_a_site_with_its_size_direction_and_root(cubin, kernels):
    listings = disassemble(cubin)
    assert len(kernels) == 15
    for kernel in kernels:
        for name, site in global_sites(kernel, listings[kernel["name"]]):
            if name == "STG":
                assert OUT in site["roots"]
            if name == "LD":
                assert not {A, B, OUT} & set(site["roots"])


@pytest.mark.parametrize("sm", GPUS)
def test_rarer_accesses_are_decoded_and_traced(sm, tmp_path):
    cubin = compiled(Path(__file__).with_name("access_forms.cu"), sm, tmp_path)
    kernels, listings = patched_kernels(cubin), disassemble(cubin)
    assert len(kernels) == 10
    for kernel in kernels:
        for name, site in global_sites(kernel, listings[kernel["name"]]):
            if "Choose" in kernel["name"]:
                assert site["roots"] in ([0], [8, 16]), name
            else:
                is_second = name == "STG" if "Add" in kernel["name"] else not site["writes"]
                assert (8 if is_second else 0) in site["roots"], (kernel["name"], name)
    assert_valid(disassemble(cubin.with_suffix(".patched")))


@pytest.mark.parametrize("sm", GPUS)
def test_each_argument_of_a_virtual_function_has_a_cache_of_its_own(sm, tmp_path):
    source = tmp_path / "virtual.cu"
    source.write_text("""
        struct Step { __device__ virtual void Run(const int* from, int* to) const = 0; int by; };
        struct Add : Step { __device__ void Run(const int* f, int* t) const { *t = *f + by; } };
        struct Xor : Step { __device__ void Run(const int* f, int* t) const { *t = *f ^ by; } };
        __global__ void Make(Step** steps) { steps[0] = new Add, steps[1] = new Xor; }
        __global__ void Call(Step** steps, int* data) { steps[threadIdx.x]->Run(data, data + 1); }
    """)
    [kernel] = [k for k in patched_kernels(compiled(source, sm, tmp_path)) if "Call" in k["name"]]
    in_callees = [site["cache"] for site in kernel["sites"][-6:]]
    assert len(set(in_callees) - {-1}) == 6


CALLS = REPOSITORY / "tests" / "gpu" / "cases" / "overrun_in_called_function.cu"


def linked(sm, folder):
    cubin = folder / "linked.cubin"
    command = ["nvcc", f"-arch=sm_{sm}", "-rdc=true", "-dlink", "-cubin", CALLS, "-o", cubin]
    subprocess.run(command, check=True)
    return cubin


@pytest.mark.parametrize("sm", GPUS)
def test_a_kernel_gets_copies_of_the_functions_linked_with_it(sm, tmp_path):
    cubin = linked(sm, tmp_path)
    [kernel], before = patched_kernels(cubin), disassemble(cubin)
    after = disassemble(cubin.with_suffix(".patched"))
    assert (kernel["skipped"], kernel["unchecked"]) == ("", 0)
    accesses = [text for listing in before.values() for text in listing if ACCESS.match(text)]
    assert len(kernel["sites"]) == len(accesses)
    assert len({site["section"] for site in kernel["sites"]}) == 4
    far_calls = [text for text in after[kernel["name"]] if "CALL.ABS" in text]
    assert len(far_calls) == 1 and "vprintf" in far_calls[0]
    assert_valid(after)


@pytest.mark.parametrize("sm", GPUS)
def test_a_pointer_that_a_function_returns_may_be_any_that_it_was_given(sm, tmp_path):
    source = tmp_path / "returned.cu"
    source.write_text("""
        __device__ __noinline__ int* Pick(int* a, int* b, int i) { return i % 3 ? a : b; }
        __global__ void Call(int* a, int* b) { *Pick(a, b, threadIdx.x) = 1; }
    """)
    [kernel] = patched_kernels(compiled(source, sm, tmp_path))
    assert [site["roots"] for site in kernel["sites"]] == [[0, 8]]


def test_a_tensor_copy_hands_its_map_and_corner_to_the_routine(tmp_path):
    cubin = compiled(Path(__file__).with_name("tensor_copies.cu"), "90a", tmp_path)
    kernels, before = patched_kernels(cubin), disassemble(cubin)
    after = disassemble(cubin.with_suffix(".patched"))
    assert len(kernels) == 5
    for kernel in kernels:
        name, [site, tile, *barrier] = kernel["name"], kernel["sites"]
        is_load, rank = name.startswith("load"), int(name[-1])
        assert site["tensor"] and site["writes"] != is_load
        assert tile["shared"] and tile["writes"] == is_load and kernel["unchecked"] == 0
        assert [(other["shared"], other["size"]) for other in barrier] == [(True, 8)] * is_load
        copy = before[name][site["offset"] // 16]
        operands, tensor_map = map(int, re.findall(r"\[UR(\d+)\]", copy)[:2])
        corner = operands + 1 + is_load
        added = "\n".join(after[name][len(before[name]) :])
        moved = list(map(int, re.findall(r"^MOV R\d+, UR(\d+)", added, re.MULTILINE)))
        assert moved[: 1 + is_load] == list(range(operands, corner))
        assert moved[1 + is_load :] == [tensor_map, tensor_map + 1, *range(corner, corner + rank)]
    assert_valid(after)


@pytest.mark.parametrize("lacks", ["", "predicates,registers"])
@pytest.mark.parametrize(
    ("copy", "expected"),
    [
        ("cp.async.bulk.shared::cluster.global{} [s], [g], n, [t]", "SW SW8 GR GR"),
        ("cp.async.bulk.shared::cluster.shared::cta{} [s], [t], n, [t]", "SW SW8 SR"),
        ("cp.async.bulk.global.shared::cta.bulk_group [g], [s], n", "SR GW GW"),
        ("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [g], [s], n", "SR GW GW"),
    ],
)
def test_both_ends_of_a_bulk_copy_are_tested(copy, expected, lacks, tmp_path):
    source = tmp_path / "bulk.ptx"
    source.write_text(f""".version 8.4\n.target sm_90\n.address_size 64
        .entry k(.param .u64 data, .param .u32 tile, .param .u32 other, .param .u32 bytes) {{
        .reg .b32 s, t, n; .reg .b64 g; ld.param.u64 g, [data]; ld.param.u32 s, [tile];
        ld.param.u32 t, [other]; ld.param.u32 n, [bytes];
        {copy.format(".mbarrier::complete_tx::bytes")}; }}""")
    cubin = compiled(source, 90, tmp_path)
    [kernel] = patched_kernels(cubin, lacks)
    sites = kernel["sites"]
    found = [f"{'GS'[s['shared']]}{'RW'[s['writes']]}{s['size']}".replace("16", "") for s in sites]
    assert (found, kernel["unchecked"]) == (expected.split(), 0)
    assert all(site["shared"] or site["roots"] == [0] for site in sites)
    original = disassemble(cubin)["k"][sites[0]["offset"] // 16]
    to, start, length = re.findall(r"UR\d+", original)
    after = disassemble(cubin.with_suffix(".patched"))
    last_unit = rf"MOV (R\d+), {length}\n.*\n.*\n(IADD3|IMAD.WIDE.U32) \1, \1, (?:R\d+, )?(UR\d+)"
    bases = {match[3] for match in re.finditer(last_unit, "\n".join(after["k"]))}
    assert bases == {to, start}
    assert_valid(after)


@pytest.mark.parametrize("sm", [90, 100])
def test_mbarriers_are_tested_on_hopper_and_stay_listed_where_they_are(sm, tmp_path):
    source = tmp_path / "mbarriers.ptx"
    source.write_text(""".version 8.4\n.target sm_90\n.address_size 64
        .entry k(.param .u32 start) { .reg .b32 s, t; .reg .b64 state; .reg .pred p;
        ld.param.u32 s, [start]; mov.u32 t, %tid.x; mbarrier.init.shared.b64 [s+8], 1;
        mbarrier.arrive.shared.b64 state, [t+16]; mov.u32 t, %tid.y;
        mbarrier.test_wait.shared.b64 p, [t+24], state; mov.u32 t, %tid.z;
        @p mbarrier.inval.shared.b64 [t+32]; }""")
    cubin = compiled(source, sm, tmp_path)
    [kernel] = patched_kernels(cubin)
    assert (len(kernel["sites"]), kernel["unchecked"]) == ((4, 0) if sm == 90 else (0, 4))
    patched = cubin.with_suffix(".patched")
    whole = subprocess.run([NVDISASM, patched], capture_output=True, text=True, check=True).stdout
    listed = whole.split("EIATTR_MBARRIER_INSTR_OFFSETS")[1].split("EIATTR")[0]
    labels = re.findall(r"(\.L_x_\d+)@srel", listed)
    assert len(labels) >= 3
    for label in labels:
        assert "SYNCS" in whole.split(f"{label}:")[1].split(";")[0]


def product_kernel(name, columns, depth, types, tail, a):
    sums = [f"d{i}" for i in range(columns // 2)]
    return f"""
        .entry {name}(.param .u64 out, .param .u64 pa, .param .u64 pb) {{
        .reg .b64 p, a, b; .reg .b32 d<{len(sums)}>, x;
        ld.param.u64 p, [out]; ld.param.u64 a, [pa]; ld.param.u64 b, [pb]; mov.u32 x, %tid.x;
        wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n{columns}k{depth}.{types}
            {{{", ".join(sums)}}}, {a}, b, 0{tail};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        st.global.b32 [p], d0; }}"""


def test_each_matrix_of_a_warpgroup_product_is_measured_by_its_rows_and_descriptor(tmp_path):
    kinds = [
        (16, "f32.f16.f16", ", 1, 1, 0, 0", "a"),
        (8, "f32.tf32.tf32", ", 1, 1", "{x, x, x, x}"),
        (32, "f32.e4m3.e5m2", ", 1, 1", "a"),
        (32, "s32.s8.u8", "", "a"),
        (256, "s32.b1.b1.and.popc", "", "a"),
    ]
    products = {
        f"k{index}_{columns}": (columns, *kind)
        for index, kind in enumerate(kinds)
        for columns in (24, 32, 48, 112, 224)
    }
    source = tmp_path / "products.ptx"
    entries = "".join(product_kernel(name, *product) for name, product in products.items())
    source.write_text(f".version 8.4\n.target sm_90a\n.address_size 64\n{entries}")
    cubin = compiled(source, "90a", tmp_path)
    assert {(k["skipped"], k["unchecked"]) for k in patched_kernels(cubin)} == {("", 0)}
    after = disassemble(cubin.with_suffix(".patched"))
    for name, (columns, *_, a) in products.items():
        tests, product = "\n".join(after[name]).split("GMMA", 1)
        first = int(re.search(r"gdesc\[UR(\d+)", product)[1])
        found = re.findall(r"MOV R\d+, UR(\d+)\nISETP.*\nIMAD\S* R\d+, R\d+, (\w+)", tests)
        expected = [(first + 1, 7)] * (a == "a") + [(first + 3, columns // 8 - 1)]
        assert [(int(layout), int(strides, 0)) for layout, strides in found] == expected, name
    assert_valid(after)


@pytest.mark.parametrize("lacks", ["registers", "registers,predicates"])
def test_a_kernel_with_nothing_to_spare_keeps_all_its_sites(cubin, kernels, lacks, tmp_path):
    copy = Path(shutil.copy(cubin, tmp_path))
    assert patched_kernels(copy, lacks) == kernels
    after = disassemble(copy.with_suffix(".patched"))
    assert_valid(after)
    added = "\n".join(text for listing in after.values() for text in listing)
    saved = set(re.findall(r"STL.64 \[R1\+(-0x(?:98|90|88))\], (R\d+)", added))
    restored = set(re.findall(r"LDL.64 (R\d+), \[R1\+(-0x(?:98|90|88))\]", added))
    assert saved and saved == {(place, pair) for pair, place in restored}


def assert_valid(listings):
    for listing in listings.values():
        assert not [text for text in listing if "INVALID" in text or "?" in text]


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
    assert_valid(after)


def assert_damage_is_survived(cubin, folder, rounds):
    rng, whole, damaged = random.Random(1), cubin.read_bytes(), folder / "damaged.cubin"
    for _ in range(rounds):
        data = bytearray(whole)
        for _ in range(rng.choice([1, 30, 1000])):
            data[rng.randrange(len(data))] = rng.randrange(256)
        damaged.write_bytes(data)
        assert patch(damaged).returncode in (0, 1)


def test_a_damaged_cubin_is_refused_or_patched_but_never_a_crash(cubin, tmp_path):
    assert_damage_is_survived(cubin, tmp_path, 25)


def test_so_is_one_with_linked_functions(tmp_path):
    assert_damage_is_survived(linked(90, tmp_path), tmp_path, 300)


def test_a_kernel_with_an_unknown_instruction_is_left_alone(cubin, tmp_path):
    exit_instruction = bytes.fromhex("4d79000000000000")
    unknown = tmp_path / "unknown.cubin"
    unknown.write_bytes(cubin.read_bytes().replace(exit_instruction, b"\xff\x79" + bytes(6)))
    assert {k["skipped"] for k in patched_kernels(unknown)} == {
        "its instruction 0x1ff is not known"
    }
