"""The host side of inline checks, over a stand-in that acts out a checked kernel."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness

PROGRAMS = harness.BUILD / "programs"
SOURCES = harness.REPOSITORY / "tests" / "kernels" / "programs"
HOST = SOURCES / "checked_launches.cc"


@pytest.fixture
def run(tmp_path):
    def run_scenario(scenario, options="", image=PROGRAMS / "touch.fatbin", **env):
        command = [PROGRAMS / "checked_launches", image, scenario]
        return harness.run_on_stand_in(command, f"cache_dir={tmp_path}/cache:{options}", env)

    return run_scenario


def assert_exact(result):
    result.assert_clean()
    assert result.coverage["launches_exact"] == 1, result.stderr


def only_reason(result):
    result.assert_clean()
    assert result.coverage["launches_exact"] == 0
    (reason,) = [r for r in result.coverage["reasons"] if "inline checks" in r["text"]]
    return reason


def test_our_parameter_does_not_show(run):
    result = run("correct")
    assert_exact(result)
    assert result.stdout == "2 parameters\n"


def test_overrun_is_reported_once_with_an_exact_count(run):
    result = run("overrun")
    finding = result.only("out-of-bounds-write")
    assert finding["message"] == "store writes 3 bytes past the end of the 100-byte allocation"
    assert (finding["operand"], finding["access"]["offset"]) == ("argument 1", 102)
    assert harness.is_at(finding["kernel"], SOURCES / "touch.cu", "STORE")
    assert harness.passes_through(finding["stack"], HOST, "OVERRUN")
    assert harness.passes_through(finding["allocation"]["stack"], HOST, "ALLOC")
    assert not finding["allocation"].get("freed")
    assert "grid (2, 1, 1), block (3, 1, 1)" in result.stderr
    assert result.summary["sites"][0]["count"] == 7
    assert result.status == harness.EXIT_ON_ERROR, result.stderr


def test_a_device_with_its_own_addresses_for_host_memory_is_checked(run):
    run("overrun", STAND_IN_SHARES_HOST_ADDRESSES="0").only("out-of-bounds-write")


def test_count_stays_exact_while_the_watcher_reads_it(run):
    result = run("while-watched")
    result.only("out-of-bounds-write")
    assert result.summary["sites"][0]["count"] == 4
    assert result.status == harness.EXIT_ON_ERROR, result.stderr


@pytest.mark.parametrize("options", ["", "inline=0"])
@pytest.mark.parametrize("scenario", ["launch-grid", "multi-device"])
def test_deprecated_launch_is_checked_and_blamed(run, scenario, options):
    result = run(scenario, options)
    assert harness.passes_through(result.only("out-of-bounds-write")["stack"], HOST, scenario)
    assert "grid (2, 1, 1), block (3, 1, 1)" in result.stderr


def test_repeated_launch_sees_a_free_in_between(run):
    result = run("repeat-after-free")
    result.only("use-after-free")
    assert result.summary["sites"][0]["count"] == 1


def test_kernel_without_memory_for_its_checks_falls_back_to_canaries(run):
    result = run("overrun", STAND_IN_FAIL="cuMemHostRegister_v2:1")
    assert harness.passes_through(result.only("out-of-bounds-write")["stack"], HOST, "OVERRUN")
    assert (result.coverage["launches_exact"], result.coverage["launches_guarded"]) == (0, 7)
    assert "no-memory-for-checks: 7" in result.stderr


def test_any_one_driver_call_may_fail(run):
    for call in range(1, 1000):
        result = run("everything", STAND_IN_FAIL=f"*:{call}")
        if "stand-in driver: failing" not in result.stderr:
            break
        # The program gives up, with status 1, only when it cannot load its kernel.
        assert result.status == 0 or (result.status, result.coverage["launches_exact"]) == (1, 0)
        assert not result.findings, result.stderr
        assert result.of("summary"), result.stderr
    assert 30 < call < 999
    assert result.coverage["launches_exact"] == 3


def test_host_pointer(run):
    assert "host memory" in run("host-pointer").only("wild-pointer")["message"]


def test_replay_after_free_blames_the_replay(run):
    finding = run("replay-after-free").only("use-after-free")
    assert harness.passes_through(finding["stack"], HOST, "REPLAY")
    assert harness.passes_through(finding["related_stacks"][0]["stack"], HOST, "CAPTURE")
    assert harness.passes_through(finding["allocation"]["free_stack"], HOST, "FREE")


def test_checks_outlast_a_reset(run):
    assert [f["access"]["offset"] for f in run("around-reset").findings] == [100, -1]


def test_table_grows(run):
    run("among-many", "guard_budget=16M").only("use-after-free")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("inline=0", "inline-off"),
        ("kernels=nothing", "not-selected"),
        ("skip_kernels=st*|load", "not-selected"),
    ],
)
def test_options_leave_kernels_unchanged(run, options, reason):
    assert only_reason(run("correct", options))["id"] == reason


def test_summary_names_the_kernel_and_the_flag(run):
    result = run("correct", image=PROGRAMS / "touch_sm80.fatbin")
    assert only_reason(result)["id"] == "no-ptx"
    assert "store ran without inline checks" in result.stderr and "-lineinfo" in result.stderr


@pytest.mark.skipif(
    "CUDAGUARD_TEST_PRELOAD" in os.environ,
    reason="an image comes without a size, so we read as far as its header says and pages allow",
)
def test_truncated_image_goes_to_the_driver(run, tmp_path):
    (tmp_path / "cut").write_bytes((PROGRAMS / "touch.fatbin").read_bytes()[:40])
    assert only_reason(run("correct", image=tmp_path / "cut"))["id"] == "unreadable-image"


def test_ptx_that_does_not_compile_goes_to_the_driver(run, tmp_path):
    (tmp_path / "bad.ptx").write_text(".version 7.0\n.target sm_75\nnonsense\n")
    assert only_reason(run("correct", image=tmp_path / "bad.ptx"))["id"] == "compile-failed"


def test_kernel_that_does_not_compile_leaves_the_others_checked(run):
    # The comma is there only when our parameter follows.
    assert_exact(run("correct", STAND_IN_REFUSE="load_param_1,"))


def test_warm_cache_needs_no_compiler_and_a_damaged_one_is_rebuilt(run, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(run, ["correct"] * 3):
            assert_exact(result)
    assert_exact(run("correct", "compile_limit=1", STAND_IN_COMPILE_SECONDS="30"))
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert_exact(run("correct"))


def test_unwritable_cache_is_said_and_checks_go_on(run, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    result = run("correct")
    assert_exact(result)
    assert "cache_dir=" in result.stderr


def test_slow_module_shows_progress_and_then_runs_unchanged(run):
    first = run("correct", "compile_limit=5.5:machine_code=off", STAND_IN_COMPILE_SECONDS="60")
    assert only_reason(first)["id"] == "compile-limit"
    assert "5 s of at most 5.5" in first.stderr

    start = time.monotonic()
    again = run("correct", "compile_limit=5.5:machine_code=off", STAND_IN_COMPILE_SECONDS="60")
    assert only_reason(again)["id"] == "compile-limit" and time.monotonic() - start < 5
    assert_exact(run("correct", "compile_limit=5.5", STAND_IN_COMPILE_SECONDS="60"))  # Patched.
    assert_exact(run("correct", "compile_limit=100:machine_code=off"))
