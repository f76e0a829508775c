"""A failure outlives exec, and a child is checked whatever becomes of its environment."""

import os
import shutil
import subprocess

import pytest

import harness

STEPS = harness.BUILD / "programs" / "process_steps"
LAUNCHER = harness.BUILD / "bin" / "cudaguard"
ON_STAND_IN = {"LD_LIBRARY_PATH": str(harness.STAND_IN)}


def launch(*command):
    return subprocess.run(
        [LAUNCHER, "--", *command],
        env=os.environ | ON_STAND_IN,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )


def test_an_error_before_exec_fails_the_next_program():
    assert harness.run_on_stand_in([STEPS, "start", "bug", "exec"]).status == harness.EXIT_ON_ERROR
    assert harness.run_on_stand_in([STEPS, "start", "exec"]).status == 0


def test_a_child_with_a_clean_environment_is_checked_under_the_same_options():
    command = ["env", "-i", f"LD_LIBRARY_PATH={harness.STAND_IN}", STEPS, "start", "bug"]
    result = harness.run(command, "exitcode=7")
    assert result.status == 7
    result.only("out-of-bounds-write")


@pytest.mark.parametrize("kept", [[], ["A=b"], ["LD_PRELOAD=libm.so.6", "A=b"], ["LD_PRELOAD="]])
def test_the_child_sees_only_the_environment_it_was_given(kept):
    result = harness.run(["env", "-i", *kept, shutil.which("env"), shutil.which("env")])
    assert sorted(result.stdout.split()) == sorted(kept)


def test_a_child_can_be_left_alone():
    library_path = f"LD_LIBRARY_PATH={harness.STAND_IN}"
    result = harness.run(["env", "-i", "CUDAGUARD_CHILDREN=0", library_path, STEPS, "start"])
    assert (result.status, result.records) == (0, [])


def test_a_worker_ended_by_sigterm_is_summed_up():
    done = launch(STEPS, "worker")
    assert done.returncode == 0, done.stderr


def test_a_limit_on_data_is_no_obstacle():
    script = f"ulimit -d 400000; exec {STEPS} start bug"
    assert harness.run_on_stand_in(["sh", "-c", script]).status == harness.EXIT_ON_ERROR
