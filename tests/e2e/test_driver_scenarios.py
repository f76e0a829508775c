"""The allocator, call checks, launch tracing and exit paths, over the stand-in driver."""

import signal
import subprocess

import pytest

from harness import EXIT_ON_ERROR, PRELOAD
from scenario_harness import TIERS, caught, reaches, run


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("DoubleFree", "double-free"),
        ("InteriorFree", "invalid-free"),
        ("FreeOfHostPointer", "invalid-free"),
        ("CopyOneByteTooMany", "out-of-bounds-read"),
        ("CopyOneRowTooMany", "out-of-bounds-write"),
        ("MemsetAfterFree", "use-after-free"),
        ("TextureAfterFree", "use-after-free"),
        ("MemsetOfHostPointer", "wild-pointer"),
        ("LookedUpFunctionsAreChecked", "out-of-bounds-write"),
        ("WriteIntoSlack", "out-of-bounds-write"),
        ("WriteIntoSlackLateInALoop", "out-of-bounds-write"),
        ("UnorderedFreeAsync", "use-after-free"),
        ("ReplayedMemsetAfterFree", "use-after-free"),
    ],
)
def test_bug_is_blamed_on_its_line_in_every_tier(name, kind, tier):
    assert caught(name, kind, TIERS[tier])["blame"] == "program"


@pytest.mark.parametrize("tier", TIERS)
def test_a_texture_longer_than_its_allocation_is_made_with_a_warning(tier):
    result = run("TexturesLongerThanTheirAllocation", TIERS[tier])
    assert result.status == 0, result.stdout
    assert [(finding["severity"], finding["message"]) for finding in result.findings] == [
        ("warning", f"cuTexObjectCreate makes a texture that ends {n} bytes past its allocation")
        for n in (512, 100)
    ]


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize(
    "name",
    [
        "QueriesDescribeTheBuffer",
        "ManySmallAllocations",
        "ResetGivesMemoryBack",
        "OrderedFreeAsync",
        "FreeDuringCapture",
        "ManyThreads",
        "Leak",
    ],
)
def test_correct_program_is_silent_in_every_tier(name, tier):
    run(name, TIERS[tier]).assert_clean()


def test_double_free_shows_the_allocation_and_the_first_free():
    allocation = caught("DoubleFree", "double-free")["allocation"]
    assert reaches(allocation["stack"], "DoubleFree allocation")
    assert reaches(allocation["free_stack"], "DoubleFree free")


def test_use_after_a_reset_shows_the_reset():
    allocation = caught("UseAfterReset", "use-after-free")["allocation"]
    assert reaches(allocation["free_stack"], "UseAfterReset free")


def test_canary_is_reported_by_the_next_wait():
    result = run("WriteIntoSlack")
    assert result.only("out-of-bounds-write")["access"]["offset"] == 100
    assert result.stderr.index("error[") < result.stderr.index("after the wait")


@pytest.mark.parametrize("tier", ["guarded", "packed"])
def test_write_before_the_start(tier):
    finding = caught("WriteBeforeStartFoundAtExit", "out-of-bounds-write", TIERS[tier])
    assert finding["access"]["offset"] == -1


def test_fault_is_blamed_on_its_launch_and_not_on_the_free():
    finding = caught("FaultBetweenGoodLaunches", "device-fault")
    assert finding["blame"] == "program"
    assert [launch.get("candidate", False) for launch in finding["launches"]] == [False, True]
    assert reaches(finding["arguments"][0]["stack"], "FaultBetweenGoodLaunches allocation")


def test_far_overrun_lands_in_the_gap():
    assert caught("FaultFarAway", "device-fault")["kernel"]["name"] == "load"


def test_fault_on_freed_memory_shows_the_free():
    allocation = caught("KernelAfterFree", "device-fault")["allocation"]
    assert reaches(allocation["free_stack"], "KernelAfterFree free")


def test_each_stream_in_flight_gives_a_candidate():
    finding = caught("FaultInOneOfTwoStreams", "device-fault")
    first, second = [launch for launch in finding["launches"] if launch.get("candidate")]
    assert finding["blame"] == "unknown"
    assert reaches(first["stack"], "FaultInOneOfTwoStreams")
    assert reaches(second["stack"], "FaultInOneOfTwoStreams other")


def test_synchronous_launches_single_one_out():
    finding = caught("FaultInOneOfTwoStreams", "device-fault", "sync_launches=1")
    assert finding["blame"] == "program"


@pytest.mark.parametrize(
    ("name", "options"),
    [("ReadOneAlignmentUnitShort", "align=16"), ("ReadBeforeStart", "guard=start")],
)
def test_stricter_pass_finds_what_the_default_cannot(name, options):
    run(name).assert_clean()
    caught(name, "device-fault", options)


def test_pad_makes_an_over_read_pass():
    run("FaultBetweenGoodLaunches", "pad=1").assert_clean()


def test_replay_fault_shows_the_replay_and_the_capture():
    finding = caught("FaultInReplay", "device-fault")
    assert reaches(finding["related_stacks"][0]["stack"], "FaultInReplay capture")


def test_leaks_are_grouped_by_stack():
    assert "300 bytes in 3 allocations" in caught("Leak", "leak", "leaks=1")["message"]


def test_quarantine_never_takes_memory_from_the_program():
    result = run("AllOfMemoryCanBeHad", STAND_IN_MEMORY=str(512 << 20))
    result.assert_clean()
    assert "quarantine-emptied" in result.reasons


def test_ucx_gets_the_drivers_own_memory(tmp_path):
    transport = tmp_path / "libuct_cuda.so.0"
    subprocess.run(["gcc", "-shared", "-xc", "/dev/null", "-o", transport], check=True)
    result = run("Leak", LD_PRELOAD=f"{PRELOAD} {transport}")
    result.assert_clean()
    assert "UCX" in result.stderr


def test_lower_tiers_are_counted():
    assert "packed-allocations" in run("ManySmallAllocations").reasons
    assert "native-allocations" in run("Leak", "allocator=native").reasons


def test_peer_access_and_copies_follow_the_program():
    caught("TwoDevices", "device-fault", STAND_IN_DEVICES="2")


@pytest.mark.parametrize("tier", TIERS)
def test_rows_are_copied_between_devices_with_or_without_peer_access(tier):
    run("RowsBetweenDevices", TIERS[tier], STAND_IN_DEVICES="2").assert_clean()


@pytest.mark.parametrize("name", ["BatchBetweenDevices", "CopyNodeBetweenDevices"])
def test_copy_without_a_peer_form_names_the_option_that_makes_it_work(name):
    assert run(name, STAND_IN_DEVICES="2").stderr.count("allocator=native") == 1
    advised = run(name, "allocator=native", STAND_IN_DEVICES="2")
    advised.assert_clean()
    assert "peer access" not in advised.stderr


def test_slot_that_left_a_full_cache_is_still_known_as_freed():
    caught("UseAfterFreeWhileChurning", "use-after-free")


@pytest.mark.parametrize("tier", ["guarded", "packed"])
def test_ipc_shares_the_buffer_and_its_bounds(tier):
    result = run("Exporter", TIERS[tier])
    assert result.status == 0, result.stdout
    assert reaches(result.only("out-of-bounds-write")["stack"], "Exporter")


@pytest.mark.parametrize(
    ("name", "status", "output"),
    [
        ("UnderscoreExit", EXIT_ON_ERROR, ""),
        ("QuickExit", EXIT_ON_ERROR, ""),
        ("ExitFromAThread", EXIT_ON_ERROR, ""),
        ("ForkedChildKeepsItsStatus", EXIT_ON_ERROR, ""),
        ("OwnFailure", 3, "buffered output"),
        ("Exec", 86, "replaced\n"),
    ],
)
def test_every_ending_reports_and_writes_one_summary(name, status, output):
    result = run(name)
    result.only("out-of-bounds-write")
    assert (result.status, result.stdout, len(result.of("summary"))) == (status, output, 1)


def test_crash_reports_and_leaves_no_summary():
    result = run("Abort")
    result.only("out-of-bounds-write")
    assert result.status == -signal.SIGABRT
    assert not result.of("summary")


@pytest.mark.parametrize("tier", TIERS)
def test_any_one_driver_call_may_fail(tier):
    for call in range(1, 1000):
        result = run("ABitOfEverything", TIERS[tier], STAND_IN_FAIL=f"*:{call}")
        if "stand-in driver: failing" not in result.stderr:
            break
        # The scenario gives up, with status 1, only when it cannot load its own kernels.
        assert result.status == 0 or "cuModule" in result.stdout, result.stderr
        assert not result.findings, result.stderr
        assert result.of("summary"), result.stderr
    assert 30 < call < 999


def test_leaks_are_reported_at_underscore_exit():
    result = run("LeakAtUnderscoreExit", "leaks=1")
    assert result.only("leak")["allocation"]["size"] == 100
    assert result.status == EXIT_ON_ERROR


def test_eviction_never_waits_for_another_device():
    run("EvictionWaitsForItsOwnDevice", "quarantine=2M", STAND_IN_DEVICES="2").assert_clean()


def test_an_old_driver_is_refused_in_one_line():
    result = run("OneCleanLaunch", STAND_IN_VERSION="12040")
    assert result.status == 2
    assert result.stderr.count("\n") == 1 and "driver 555" in result.stderr


def test_modules_stay_unchanged_once_an_unknown_call_may_launch_them():
    assert "cuLaunchOfTomorrow" in run("LookUpOfAnUnknownLaunchCall").reasons["unknown-call"]
