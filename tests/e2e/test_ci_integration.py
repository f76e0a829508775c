"""With the real CTest, mpirun and dpkg, from packages installed outside the checkout."""

import os
import re
import shutil
from pathlib import Path

import pytest

import harness
from launcher_harness import CUDAGUARD, STEPS, cudaguard, environment, execute, merged, output_of

pytestmark = pytest.mark.usefixtures("in_empty_folder")

WITHOUT_PRELOAD = environment(LD_PRELOAD="")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    if not (harness.BUILD / "CPackConfig.cmake").exists() or environment()["LD_PRELOAD"]:
        pytest.skip("packages are made from a build tree without sanitizers")
    folder = tmp_path_factory.mktemp("packages")
    output_of("cpack", "--config", harness.BUILD / "CPackConfig.cmake", "-B", folder)
    return folder


@pytest.fixture
def prefix(packages, tmp_path):
    """The tarball, unpacked where LD_PRELOAD could not name it."""
    folder = tmp_path / "my tools:1"
    folder.mkdir()
    output_of("tar", "xf", *packages.glob("*.tar.gz"), "--strip-components=1", cwd=folder)
    return folder


def configure(body, *flags):
    header = "cmake_minimum_required(VERSION 3.22)\nproject(user NONE)\ninclude(CTest)\n"
    Path("CMakeLists.txt").write_text(header + body)
    output_of("cmake", "-G", "Ninja", "-B", "build", *flags, env=WITHOUT_PRELOAD)


def assert_finds_the_bug(prefix):
    done = execute(prefix / "bin" / "cudaguard", "--", STEPS, "read")
    assert done.returncode == 86 and "report_steps.cc:" in done.stderr, done.stderr


def test_the_tarball_works_anywhere(prefix):
    assert_finds_the_bug(prefix)
    for name in (
        "man/man1/cudaguard.1.gz",
        "bash-completion/completions/cudaguard",
        "doc/cudaguard/third-party/abseil.copyright",
    ):
        assert (prefix / "share" / name).stat().st_size > 0
    assert not list(prefix.rglob("libcuda.so*"))
    for binary in [prefix / "bin" / "cudaguard", *prefix.rglob("*.so*")]:
        needed = re.findall(r"NEEDED +(\S+)", output_of("objdump", "-p", binary))
        assert [
            n for n in needed if not re.match(r"lib(c|m|dl|rt|pthread)\.so|ld-linux|cudaguard-", n)
        ] == []


def test_the_deb_installs(packages, tmp_path):
    for folder in ("updates", "info"):
        (tmp_path / "var/lib/dpkg" / folder).mkdir(parents=True)
    force = "--force-depends,not-root,bad-path"  # This empty root has no record of libc6.
    output_of("dpkg", f"--root={tmp_path}", "--log=/dev/null", force, "-i", *packages.glob("*.deb"))
    assert_finds_the_bug(tmp_path / "usr")


def test_cudaguard_add_test(prefix):
    configure(
        f"""find_package(cudaguard 0.1 REQUIRED)
        cudaguard_add_test(NAME clean COMMAND app clean OPTIONS --fail-on=warning)
        cudaguard_add_test(NAME swallowed COMMAND sh -c "{STEPS} read; true")
        cudaguard_add_test(NAME leak COMMAND {STEPS} leak OPTIONS --leaks --fail-on=warning)
        add_executable(app IMPORTED)
        set_target_properties(app PROPERTIES IMPORTED_LOCATION {STEPS})""",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    done = execute("ctest", "-L", "cudaguard", "--output-on-failure", cwd="build")
    assert re.findall(r"Test +#\d: (\w+) [.* ]+(\w+)", done.stdout) == [
        ("clean", "Passed"),
        ("swallowed", "Failed"),
        ("leak", "Failed"),
    ]
    assert "out-of-bounds-read" in done.stdout


def test_ctest_memcheck_counts_the_defects():
    tests = {"clean": "clean", "two": "read write write", "leaky": "leak", "killed": "clean kill"}
    configure(
        "\n".join(
            f"add_test(NAME {name} COMMAND {STEPS} {steps})" for name, steps in tests.items()
        ),
        "-DMEMORYCHECK_TYPE=CudaSanitizer",
        f"-DMEMORYCHECK_COMMAND={CUDAGUARD}",
    )
    for _ in range(2):  # The first run's logs must not count again.
        text = execute("ctest", "-T", "memcheck", cwd="build").stdout
        assert dict(re.findall(r"MemCheck: #\d: (\w+) \.+ +Defects: (\d+)", text)) == {
            "two": "2",
            "leaky": "1",
            "killed": "1",
        }, text
        assert "Memory leak - 1" in text and "out-of-bounds-write - 1" in text


@pytest.mark.parametrize("step", ["clean", "read"])
def test_the_workflow_in_the_docs(step):
    buggy = step == "read"
    page = (harness.REPOSITORY / "docs" / "ci.md").read_text()
    blocks = re.findall(r"- name: (\w+)\n(?:.*\n)*? +run: \|\n((?: {10}.*\n)+)", page)
    scripts = dict(blocks)
    env = environment(
        PATH=f"{CUDAGUARD.parent}:{os.environ['PATH']}",
        CUDAGUARD_OPTIONS=re.search(r"CUDAGUARD_OPTIONS: (.*)", page)[1],
    )
    configure(f"add_test(NAME app COMMAND {STEPS} {step})")
    done = execute("bash", "-ec", scripts["Test"], env=env)
    assert (done.returncode != 0) == buggy, done.stdout + done.stderr
    annotations = output_of("bash", "-ec", scripts["Annotate"], env=env)
    assert ("::error file=" in annotations) == buggy
    assert Path("cudaguard.html").read_text().count("<article") == buggy


def test_takes_compute_sanitizers_flags():
    flags = (
        "--tool memcheck --error-exitcode 7 --log-file log.%q{NAME} --leak-check no --padding 8192"
        " --target-processes all --print-limit 5 --show-backtrace yes --force-blocking-launches yes"
        " --kernel-name kns=gemm,kne=_Z1fv --kernel-name-exclude regex=^a.*b$|c"
    )
    script = 'echo "$CUDAGUARD_OPTIONS"; $0 read'
    done = cudaguard(*flags.split(), "sh", "-c", script, STEPS, env=environment(NAME="a"))
    assert (done.returncode, done.stderr) == (7, "")
    assert "kernels=*gemm*|_Z1fv:skip_kernels=a*b|*c*" in done.stdout
    log = Path("log.a").read_text()
    assert "error[out-of-bounds-read]" in log and log.endswith("========= ERROR SUMMARY: 1 error\n")


@pytest.mark.skipif(not shutil.which("mpirun"), reason="no mpirun")
@pytest.mark.parametrize("launcher_outside", [True, False])
def test_mpirun_gives_a_file_per_rank(launcher_outside):
    launcher, mpirun = [CUDAGUARD, "--json=out.%r", "--"], ["mpirun", "-n", "2"]
    command = launcher + mpirun if launcher_outside else mpirun + launcher
    env = environment(
        **harness.MPI_AS_ROOT,
        OMPI_MCA_rmaps_base_oversubscribe="1",
        OMPI_MCA_orte_abort_on_non_zero_status="0",
    )
    done = execute(*command, STEPS, "read", env=env)
    assert sorted(os.listdir()) == ["out.0", "out.1"], done.stderr
    assert done.returncode == 86 or not launcher_outside
    (found,) = merged("out.0", "out.1")["findings"]
    assert [process["rank"] for process in found["processes"]] == [0, 1]
