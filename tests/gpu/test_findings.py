"""What findings say, and how runs end, beyond what a scenario's marks can express."""

import signal
import subprocess

import pytest

import harness
from gpu_harness import SCENARIOS, lines_in


def is_blamed(finding, scenario):
    return scenario.marked("BUG") & lines_in(finding["stack"], scenario.source)


def candidates(finding):
    launches = [launch for launch in finding["launches"] if launch.get("candidate")]
    return sorted(launch["kernel"].split("(")[0] for launch in launches)


@pytest.mark.parametrize("options", ["inline=0", "inline=0:cupti=0"])
def test_fault_with_several_streams_names_each_candidate(options):
    result = SCENARIOS["FaultWithSeveralStreams"].run(options=options)
    assert candidates(result.only("device-fault")) == ["LongIdle", "SlowPoke"], result.stderr
    assert "candidate" in result.stderr


def test_waiting_for_each_launch_leaves_one_candidate():
    scenario = SCENARIOS["FaultWithSeveralStreams"]
    assert is_blamed(
        scenario.run(options="inline=0:sync_launches=1").only("device-fault"), scenario
    )


def test_fault_lists_its_arguments_and_the_last_launches():
    finding = SCENARIOS["FaultAmongInnocentLaunches"].run().only("device-fault")
    assert [argument["size"] for argument in finding["arguments"]] == [4096, 4]
    assert candidates(finding) == ["Peek"]
    assert any(launch["kernel"].startswith("Idle") for launch in finding["launches"])


def test_canary_names_the_launches_since_the_last_clean_check():
    result = SCENARIOS["CanaryAfterSeveralLaunches"].run(options="inline=0")
    finding = result.only("out-of-bounds-write")
    assert candidates(finding) == ["Peek", "Poke"]
    assert finding["access"]["offset"] == 400


def test_a_failed_assert_is_a_warning_and_the_program_gets_its_error():
    result = SCENARIOS["AFailedAssertIsTheProgramsOwnAffair"].run("fixed")
    assert result.status == 0, result.stderr
    assert [(f["kind"], f["severity"]) for f in result.findings] == [("device-assert", "warning")]


def test_kernel_without_ptx_is_guarded_and_the_summary_says_why():
    scenario = SCENARIOS["FaultAmongInnocentLaunches"]
    result = scenario.run(build="no_ptx", options="inline=1:machine_code=off")
    assert is_blamed(result.only("device-fault"), scenario)
    assert result.coverage["launches_exact"] == 0 < result.coverage["launches_guarded"]
    assert "no-ptx" in str(result.coverage["reasons"])


def test_deeply_bound_library_is_checked_like_any_other():
    result = SCENARIOS["OverrunInADeeplyBoundLibrary"].run()
    assert result.only("out-of-bounds-write")["kernel"]["name"].startswith("DeepPoke")
    assert "past-the-hooks" not in result.reasons


def test_kernel_finding_names_thread_offset_and_parameter():
    result = SCENARIOS["OneThreadAmongMany"].run()
    finding = result.only("out-of-bounds-write")
    assert finding["kernel"]["name"].startswith("OneThreadOff")
    assert (finding["kernel"]["block"], finding["kernel"]["thread"][::2]) == ([2, 1, 0], [5, 3])
    assert (finding["access"]["size"], finding["access"]["offset"]) == (4, 48)
    assert finding["allocation"]["size"] == 40
    assert "argument 1" in result.stderr


def test_a_million_failing_threads_give_one_report():
    SCENARIOS["AMillionThreadsFail"].run().only("out-of-bounds-write")


def test_launch_that_keeps_failing_is_stopped():
    result = SCENARIOS["ALaunchThatKeepsFailing"].run()
    assert result.findings[0]["kind"] == "out-of-bounds-read"
    assert result.status == harness.EXIT_ON_ERROR


def test_finding_survives_a_crash_without_a_synchronisation():
    scenario = SCENARIOS["CrashWithoutASynchronisation"]
    result = scenario.run()
    assert is_blamed(result.only("out-of-bounds-write"), scenario)
    assert result.status == -signal.SIGSEGV


def test_failure_of_the_program_keeps_its_status():
    result = SCENARIOS["FailureOfItsOwn"].run()
    result.only("out-of-bounds-write")
    assert result.status == 3


def test_program_is_checked_again_after_exec():
    result = SCENARIOS["ExecAfterCudaStarted"].run()
    assert is_blamed(result.only("out-of-bounds-write"), SCENARIOS["ExitWithoutHandlers"])
    assert result.status == harness.EXIT_ON_ERROR


@pytest.mark.parametrize("build", [None, "static"])
def test_report_names_the_call_that_the_user_wrote(build):
    result = SCENARIOS["DoubleFree"].run(build=build)
    finding = result.only("double-free")
    assert (finding["api"], finding["allocation"]["api"]) == ("cudaFree", "cudaMalloc")
    assert finding["stack"][0]["function"].startswith("DoubleFree"), result.stderr


def test_stripped_program_gets_module_offset_and_build_id(tmp_path):
    scenario = SCENARIOS["DoubleFree"]
    original, name = scenario.command(build="static")
    stripped = tmp_path / "stripped"
    subprocess.run(["strip", "-o", stripped, original], check=True)
    stack = harness.run([stripped, name]).only("double-free")["stack"]
    ours = [frame for frame in stack if frame["module"] == str(stripped)]
    assert all(frame["build_id"] and not frame.get("line") for frame in ours)
    offsets = [str(f["offset"]) if isinstance(f["offset"], str) else hex(f["offset"]) for f in ours]
    places = subprocess.check_output(["addr2line", "-e", original, *offsets], text=True)
    (line,) = scenario.marked("BUG")
    assert f"allocations.cu:{line}" in places


def run_or_skip(name, *arguments):
    result = SCENARIOS[name].run(*arguments)
    if result.status == 77:
        pytest.skip("a library that it loads is missing")
    return result


def test_nccl_is_undisturbed():
    run_or_skip("NcclInOneProcess", "fixed").assert_clean()


def test_runtimes_11_12_and_13_in_one_process():
    run_or_skip("OlderRuntimes", "fixed").assert_clean()
    result = run_or_skip("OlderRuntimes")
    assert {f["kind"] for f in result.findings} == {"out-of-bounds-write"}
    assert result.summary["errors"] >= 1


def test_a_long_texture_is_only_a_warning_until_its_excess_is_fetched():
    scenario = SCENARIOS["TextureLongerThanItsAllocation"]
    unread = scenario.run("fixed")
    assert unread.status == 0, unread.stderr
    assert unread.only("out-of-bounds-read")["severity"] == "warning"
    read = scenario.run(options="sync_launches=1")
    assert read.status == harness.EXIT_ON_ERROR, read.stderr
    (fault,) = [finding for finding in read.findings if finding["severity"] == "error"]
    assert is_blamed(fault, scenario), read.stderr


def test_a_failed_assert_is_blamed_on_its_launch():
    scenario = SCENARIOS["FailedAssert"]
    finding = scenario.run().only("device-assert")
    assert finding["severity"] == "warning"
    assert scenario.marked("BUG") & lines_in(finding["stack"], scenario.source)
    assert finding["kernel"]["line"] in scenario.marked("ACCESS")


def test_a_tensor_map_that_only_overstates_is_a_warning():
    scenario = SCENARIOS["TensorMapOnlyOverstates"]
    finding = scenario.run().only("out-of-bounds-read")
    assert finding["severity"] == "warning"
    assert scenario.marked("BUG") & lines_in(finding["stack"], scenario.source)
