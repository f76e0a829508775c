"""The cuBLAS hooks, over the stand-in driver and the stand-in cuBLAS."""

import subprocess
import sys
from pathlib import Path

import pytest

import harness

SCENARIOS = Path(__file__).with_name("cublas_scenarios.py")
IDLE_ROUTINES = ["GemmBatchedEx", "Sdgmm", "SgemmGroupedBatched"]


def build(output, source, *flags):
    command = ["cc", "-xc", "-", "-xnone", "-o", output, f"-L{harness.STAND_IN}", *flags]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    idle = tmp_path_factory.mktemp("idle") / "libidle.so"
    source = "".join(f"int cublas{name}(void) {{ return 0; }}" for name in IDLE_ROUTINES)
    build(idle, source, "-shared", "-fPIC")

    def run(scenario, **env):
        command = [sys.executable, SCENARIOS, scenario]
        return harness.run_on_stand_in(command, env={"IDLE_CUBLAS": str(idle), **env})

    return run


@pytest.mark.parametrize(
    "scenario", ["correct_calls", "correct_legacy_calls", "elementwise_product_in_place"]
)
def test_correct_calls_give_their_results_silently(run, scenario):
    run(scenario).assert_clean()


@pytest.mark.parametrize(
    ("scenario", "reasons"),
    [
        ("known_types", []),
        ("unknown_element_type", ["cublas-untracked-operand"]),
        ("unknown_compute_type", ["cublas-untracked-operand"]),
        ("groups_without_scalars", ["cublas-invalid-arguments"]),
    ],
)
def test_what_cannot_be_checked_is_passed_on_and_counted(run, scenario, reasons):
    result = run(scenario)
    result.assert_clean()
    assert [gap["id"] for gap in result.coverage["reasons"] if "cublas" in gap["id"]] == reasons


@pytest.mark.parametrize(
    ("scenario", "kind", "operand"),
    [
        ("short_output", "out-of-bounds-write", "C"),
        ("short_legacy_input", "out-of-bounds-read", "A"),
        ("freed_input", "use-after-free", "B"),
        ("host_input", "wild-pointer", "A"),
        ("misaligned_input", "misaligned", "A"),
        ("output_overlaps_input", "invalid-argument", "C"),
        ("output_overlaps_diagonal", "invalid-argument", "C"),
        ("outputs_overlap", "invalid-argument", "C[1]"),
        ("stride_leads_before_start", "out-of-bounds-read", "A"),
        ("short_member", "out-of-bounds-read", "B[1]"),
        ("same_output_twice", "invalid-argument", "C[1]"),
        ("pointers_on_host", "wild-pointer", "C"),
        ("device_scalar_in_host_mode", "invalid-argument", "alpha"),
        ("host_scalar_in_device_mode", "wild-pointer", "beta"),
        ("short_input_with_device_scalar", "out-of-bounds-read", "A"),
        ("overstated_workspace", "out-of-bounds-write", "workspace"),
    ],
)
def test_a_bad_call_is_reported_and_not_carried_out(run, scenario, kind, operand):
    result = run(scenario)
    assert result.only(kind)["operand"] == operand
    assert result.status == harness.EXIT_ON_ERROR, result.stderr


@pytest.mark.parametrize(
    ("scenario", "kind"),
    [
        ("short_input_that_a_device_scalar_may_skip", "out-of-bounds-read"),
        ("freed_workspace", "use-after-free"),
    ],
)
def test_a_doubtful_call_is_a_warning_and_goes_ahead(run, scenario, kind):
    result = run(scenario)
    assert result.only(kind)["severity"] == "warning"
    assert result.status == 0, result.stderr


def test_lookups_by_handle_keep_each_version_to_itself(run):
    result = run("every_version")
    finding = result.only("out-of-bounds-read")
    assert finding["api"] == "cublasSgemm"
    assert harness.passes_through(finding["stack"], SCENARIOS, "GEMM")
    assert result.status == harness.EXIT_ON_ERROR, result.stderr


def test_a_documented_overread_is_padded_on_the_affected_gpu_only(run):
    run("known_overread", STAND_IN_CAPABILITY="12").assert_clean()
    run("known_overread").only("device-fault")


START = """
int cuInit(int), cuDevicePrimaryCtxRetain(void**, int), cuCtxSetCurrent(void*);
static void start(void) { void* c; cuInit(0); cuDevicePrimaryCtxRetain(&c, 0); cuCtxSetCurrent(c); }
"""
CALLER = """
int cuMemAlloc_v2(void**, long), cuMemsetD8_v2(void*, int, long);
int cublasCreate_v2(void**), cublasSgemm_v2();
int NAME(void) {
  void *handle, *a, *c;
  float one = 1;
  cublasCreate_v2(&handle), cuMemAlloc_v2(&a, 16), cuMemAlloc_v2(&c, 16);
  cuMemsetD8_v2(a, 0, 16), cuMemsetD8_v2(c, 0, 16);
  return cublasSgemm_v2(handle, 0, 0, 2, 2, 2, &one, a, 2, a, 2, &one, c, 2) != 0 ||
         cublasSgemm_v2(handle, 0, 0, 2, 2, 2, &one, a, 2, a, 2, &one, c, 3) != 7;
}
"""


def test_linked_callers_of_three_versions_share_a_process(tmp_path):
    for major in (11, 12, 13):
        flags = ["-shared", "-fPIC", f"-DNAME=call{major}", f"-l:libcublas.so.{major}"]
        build(tmp_path / f"caller{major}.so", CALLER, *flags)
    main = """int call11(void), call12(void), call13(void);
              int main(void) { start(); return call11() || call12() || call13(); }"""
    flags = [*tmp_path.glob("*.so"), "-l:libcuda.so.1", f"-Wl,-rpath-link,{harness.STAND_IN}"]
    build(tmp_path / "app", START + main, *flags)
    result = harness.run_on_stand_in([tmp_path / "app"])
    assert [f["operand"] for f in result.findings] == ["C"] * 3, result.stderr
    assert result.status == harness.EXIT_ON_ERROR


def test_a_caller_that_names_no_version_is_checked(tmp_path):
    stubs = "void cublasCreate_v2(void) {} void cublasSgemm_v2(void) {}"
    build(tmp_path / "stub.so", stubs, "-shared", "-Wl,-soname,libcublas.so.12")
    main = "int main(void) { start(); return NAME(); }"
    build(tmp_path / "app", START + CALLER + main, tmp_path / "stub.so", "-l:libcuda.so.1")
    result = harness.run_on_stand_in([tmp_path / "app"])
    assert result.only("out-of-bounds-write")["operand"] == "C"
    assert result.status == harness.EXIT_ON_ERROR


@pytest.mark.parametrize(
    ("function", "reason"), [("cublasSgemm_v2", "nvidia-library"), ("other", "unreadable-image")]
)
def test_a_cublas_under_any_name_keeps_its_kernels_as_they_are(function, reason, tmp_path):
    library = f"""void {function}(void) {{}}
                  const char* image(void) {{ static char code[64] = "SASS"; return code; }}"""
    build(tmp_path / "libown.so", library, "-shared", "-fPIC")
    main = """const char* image(void);
              int cuModuleLoadData(), cuModuleGetFunction(), cuLaunchKernel(), cuMemAlloc_v2();
              int main(void) {
                void *module, *load, *base, *offset = 0, *parameters[] = {&base, &offset};
                start(), cuMemAlloc_v2(&base, 16L), cuModuleLoadData(&module, image());
                cuModuleGetFunction(&load, module, "load");
                return cuLaunchKernel(load, 1, 1, 1, 1, 1, 1, 0, 0L, parameters, 0L);
              }"""
    build(tmp_path / "app", START + main, tmp_path / "libown.so", "-l:libcuda.so.1")
    result = harness.run_on_stand_in([tmp_path / "app"])
    assert reason in result.reasons


def test_a_statically_linked_cublas_is_a_gap_in_the_coverage(run, tmp_path):
    main = """__attribute__((section(".nv_fatbin"))) const char kernels[] = "x";
              const char variable[] = "CUBLAS_LOGDEST_DBG";
              int main(void) { start(); }"""
    build(tmp_path / "app", START + main, "-s", "-l:libcuda.so.1")
    assert "static-cublas" in str(harness.run_on_stand_in([tmp_path / "app"]).coverage["reasons"])
    assert "static-cublas" not in str(run("correct_calls").coverage["reasons"])
