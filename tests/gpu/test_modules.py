"""Every way to build and load a kernel gets inline checks, and computes what it did before."""

import functools
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

import harness
from gpu_harness import device_attribute, program

SOURCES = harness.REPOSITORY / "tests" / "kernels" / "programs"
MAJOR, MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
BOTH = "-gencode arch=compute_{sm},code=[sm_{sm},compute_{sm}]"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """build(OUTPUT, FLAGS, SOURCE...) runs nvcc, with {sm} in FLAGS as this GPU."""
    if shutil.which("nvcc") is None:
        pytest.skip("no nvcc")

    @functools.cache
    def run_nvcc(output, flags, *sources):
        path = tmp_path_factory.mktemp("build") / output
        flags = flags.format(sm=f"{device_attribute(MAJOR)}{device_attribute(MINOR)}").split()
        kind = [f"-{path.suffix[1:]}"] if path.suffix else ["-g"]
        files = [SOURCES / source for source in sources or ["scale.cu"]]
        subprocess.run(["nvcc", *kind, *flags, *files, "-o", path], check=True)
        return path

    return run_nvcc


@pytest.fixture
def cache(tmp_path):
    return f"cache_dir={tmp_path}/cache"


def natively(command, env=None, timeout=None):
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | (env or {}),
        capture_output=True,
        check=False,
        timeout=timeout,
    )
    return done.returncode, done.stdout.decode()


def assert_checked(command, options, env=None, lines=True):
    """`command(103)` reads three floats too many, and else does what `command(100)` does."""
    result = harness.run(command(103), options, env)
    finding = result.only("out-of-bounds-read")
    assert finding["access"]["offset"] in (400, 404, 408)
    assert finding["allocation"]["size"] == 400
    assert harness.is_at(finding["kernel"], SOURCES / "fetch.cu", "ACCESS") == lines, result.stderr
    assert result.summary["sites"][0]["count"] == 3 * result.coverage["launches_exact"]
    assert (0, result.stdout) == natively(command(100), env)


def loading(route, style, *files):
    return lambda count: [program("load_routes"), route, style, count, *files]


MODULE_ROUTES = ["file", "data", "options", "fatbin", "enumerate"]
LIBRARY_ROUTES = ["file", "kernel", "function", "module", "enumerate", "enumerate-function"]


@pytest.mark.parametrize(
    "route", [f"module-{r}" for r in MODULE_ROUTES] + [f"library-{r}" for r in LIBRARY_ROUTES]
)
def test_load_route(build, cache, route):
    command = loading(route, "pointers", build("a.fatbin", f"-lineinfo {BOTH}"))
    assert_checked(command, cache)


@pytest.mark.parametrize("style", ["packed", "legacy", "multi-device", "graph", "graph-packed"])
def test_argument_style(build, cache, style):
    assert_checked(loading("module-data", style, build("a.fatbin", f"-lineinfo {BOTH}")), cache)


@pytest.mark.parametrize(
    ("output", "flags"),
    [
        ("a.fatbin", f"-lineinfo --no-compress {BOTH}"),
        ("a.fatbin", f"-lineinfo --compress-mode=speed -Xfatbin=-compress-all {BOTH}"),
        ("a.fatbin", f"-G {BOTH}"),
        ("a.fatbin", "-lineinfo -gencode arch=compute_75,code=compute_75"),
        ("a.fatbin", "-lineinfo -gencode arch=compute_{sm},code=sm_{sm}"),
        ("a.cubin", "-lineinfo -arch=sm_{sm}"),
        ("a.cubin", "-G -arch=sm_{sm}"),
        ("a.ptx", "-lineinfo -arch=sm_75"),
    ],
)
def test_image_form(build, cache, output, flags):
    assert_checked(loading("module-options", "pointers", build(output, flags)), cache)


def test_ptx_that_the_driver_would_not_optimise(build, cache):
    image = build("a.ptx", "-arch=sm_75 -lineinfo")
    assert_checked(loading("module-unoptimised", "pointers", image), cache)


def test_ptx_of_an_old_toolkit(build, cache, tmp_path):
    text = build("a.ptx", "-arch=sm_75").read_text()
    old = ".version 4.3\n.target sm_52\n" + text[text.index(".address_size") :]
    (tmp_path / "old.ptx").write_text(old)
    assert_checked(loading("module-file", "pointers", tmp_path / "old.ptx"), cache, lines=False)


@pytest.mark.parametrize(
    ("route", "form"), [("link-data", "ptx"), ("link-file", "fatbin"), ("link-data", "cubin")]
)
def test_program_links(build, cache, route, form):
    flags = "-lineinfo -rdc=true -DLINKED -arch=sm_{sm}"
    parts = [build(f"a.{form}", flags, source) for source in ("scale.cu", "fetch.cu")]
    archive = Path(shutil.which("nvcc")).resolve().parent.parent / "lib64" / "libcudadevrt.a"
    assert_checked(loading(route, "pointers", *parts, *filter(Path.exists, [archive])), cache)


@pytest.mark.parametrize("loading_mode", ["LAZY", "EAGER"])
@pytest.mark.parametrize(
    "flags",
    [
        "-lineinfo -arch=native",
        "-lineinfo -arch=sm_{sm} -cudart=shared",
        "-lineinfo -arch=sm_{sm} -rdc=true -DLINKED",
        "-lineinfo -arch=sm_75 -rdc=true -DLINKED",
        "-G -arch=sm_{sm}",
        "-G -arch=sm_{sm} -rdc=true -DLINKED",
    ],
)
def test_runtime_build(build, cache, flags, loading_mode):
    binary = build("main", flags, "scale_main.cu", *["fetch.cu"] * ("LINKED" in flags))
    assert_checked(lambda count: [binary, count], cache, {"CUDA_MODULE_LOADING": loading_mode})


def test_copy_to_a_symbol_is_range_checked(build, cache):
    binary = build("main", "-lineinfo -arch=native", "scale_main.cu")
    finding = harness.run([binary, 100, "overrun-symbol"], cache).only("out-of-bounds-write")
    assert finding["allocation"]["size"] == 4
    assert harness.passes_through(finding["stack"], SOURCES / "scale_main.cu", "SYMBOL")


def test_machine_code_alone_is_patched_or_else_runs_unchanged_and_says_why(build, cache):
    flags = "-gencode arch=compute_{sm},code=sm_{sm} -gencode arch=compute_75,code=compute_75"
    command = loading("module-data", "packed", build("a.fatbin", flags))(100)
    patched = harness.run(command, cache)
    patched.assert_clean()
    assert patched.coverage["launches_exact"] + patched.coverage["launches_partial"] > 0
    result = harness.run(command, f"{cache}:machine_code=off")
    result.assert_clean()
    assert result.coverage["launches_exact"] == 0
    assert "Scale" in result.reasons["no-ptx"]


@pytest.mark.parametrize(
    ("route", "flags", "loading_mode"),
    [
        ("runtime", "", "LAZY"),
        ("runtime", "", "EAGER"),
        ("module", "", "LAZY"),
        ("library", "", "LAZY"),
        ("library", "-DSTATELESS", "LAZY"),
        ("module", "-DSTATELESS -DWITH_POINTERS", "LAZY"),
        ("module", "-DSTATELESS -lineinfo", "LAZY"),
    ],
)
def test_a_large_module_works_as_one_and_all_its_kernels_have_checks(
    build, cache, route, flags, loading_mode
):
    binary = build("main", "-arch=native -lcuda", "many_kernels_main.cu")
    cubin = build("a.cubin", f"-arch=native {flags}", "many_kernels.cu")
    env = {"CUDA_MODULE_LOADING": loading_mode}
    correct = harness.run([binary, route, 100, cubin], f"{cache}/cold", env)
    correct.assert_clean()
    assert (0, correct.stdout) == natively([binary, route, 100, cubin], env)
    assert correct.coverage["launches_guarded"] + correct.coverage["launches_unchecked"] == 0
    buggy = harness.run([binary, route, 101, cubin], f"{cache}/cold_too", env)
    assert {finding["kind"] for finding in buggy.findings} == {"out-of-bounds-read"}
    kernels_that_read = {"runtime": 2, "module": 80, "library": 80}[route]
    kernels_that_read += route != "runtime" and "STATELESS" not in flags
    assert sum(site["count"] for site in buggy.summary["sites"]) == 2 * kernels_that_read


@pytest.mark.parametrize(
    ("route", "form"),
    [("module-file", "fatbin"), ("library-file", "cubin"), ("module-data", "ptx")],
)
def test_truncated_image_fails_as_it_does_natively(build, cache, tmp_path, route, form):
    whole = build(f"a.{form}", "-lineinfo -arch=sm_{sm}").read_bytes()
    # A cut cubin's section headers lie past the file's end, and loading it only sometimes crashes.
    length = len(whole) if form == "cubin" else 0
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 2].ljust(length, b"\0"))
    command = loading(route, "pointers", tmp_path / "cut")(100)
    try:
        status, output = natively(command, timeout=8)
    except subprocess.TimeoutExpired:
        pytest.skip("the driver itself hangs on it")
    if status < 0:
        pytest.skip("the driver itself crashes on it")
    result = harness.run(command, cache)
    assert (result.status, result.stdout) == (status, output)


def test_damaged_cache_entry_is_rebuilt(build, cache, tmp_path):
    command = loading("module-data", "pointers", build("a.fatbin", f"-lineinfo {BOTH}"))
    harness.run(command(100), cache).assert_clean()
    (entry,) = (tmp_path / "cache").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-100] + bytes(100))
    assert_checked(command, cache)
    assert entry.read_bytes() == whole


@pytest.mark.exclusive
def test_warm_start_is_quick(build, cache):
    command = [build("main", "-lineinfo -arch=native", "scale_main.cu"), 100]

    def seconds(options):
        start = time.perf_counter()
        harness.run(command, options).assert_clean()
        return time.perf_counter() - start

    seconds(cache)
    warm, off = zip(*[(seconds(cache), seconds("inline=0")) for _ in range(3)], strict=True)
    assert min(warm) - min(off) < 0.1
