"""Slots that change tenants quickly, with frees that wait and, under pools=split, do not."""

import shutil

import pytest

from scenario_harness import PROGRAM, TIERS, caught, reaches, run

SPLIT = "pools=split"


@pytest.fixture
def as_torch(tmp_path):
    """The program under a name that makes its frees those of PyTorch's allocator."""
    return shutil.copy(PROGRAM, tmp_path / "libc10_cuda.so.program")


@pytest.mark.parametrize("pools", ["pools=auto", SPLIT])
def test_damage_is_blamed_on_the_tenant_that_it_hit(as_torch, pools):
    finding = caught("WriteIntoSlackWhileChurning", "out-of-bounds-write", pools, as_torch)
    assert reaches(finding["allocation"]["stack"], "WriteIntoSlackWhileChurning allocation")
    assert finding["blame"] == "program"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("WriteIntoSlackOfTheLastBuffer", "out-of-bounds-write"),
        ("FaultWhileChurning", "device-fault"),
        ("DoubleFreeWhileChurning", "double-free"),
    ],
)
def test_bug_around_a_deferred_free_is_caught(as_torch, name, kind):
    finding = caught(name, kind, SPLIT, as_torch)
    assert "use after free" not in str(finding.get("hints"))


@pytest.mark.parametrize("pools", ["pools=auto", SPLIT])
def test_threads_share_the_slots(as_torch, pools):
    run("ChurnInSeveralThreads", pools, as_torch).assert_clean()


def test_another_threads_check_never_sees_the_last_tenants_data():
    run("ChurnWhileAnotherThreadWaits", "quarantine=2M").assert_clean()


@pytest.mark.parametrize("tier", TIERS)
def test_deferred_frees_give_their_memory_back(as_torch, tier):
    name = "OnlyChurn" if tier == "packed" else "MemoryComesBackAfterChurning"
    run(name, f"{SPLIT}:{TIERS[tier]}", as_torch).assert_clean()


def test_only_frees_that_would_have_gone_to_a_pool_skip_their_wait(as_torch):
    def waits_in_every_free(options, program):
        result = run("OnlyChurn", options, program, STAND_IN_FAIL="cuCtxSynchronize:8000")
        return "stand-in driver: failing" in result.stderr

    assert not waits_in_every_free(SPLIT, as_torch)
    assert waits_in_every_free(SPLIT, PROGRAM)
    assert waits_in_every_free("", as_torch)


def test_larger_slots_serve_only_in_place_of_a_pool(as_torch):
    # On a busy machine a run may allocate too slowly to count as churning.
    runs = (run("FaultWhileChurning", SPLIT, as_torch) for _ in range(5))
    assert any("oversized-slots" in result.reasons for result in runs)
    assert "oversized-slots" not in run("FaultWhileChurning", "", as_torch).reasons


@pytest.mark.parametrize(
    "call", ["cuEventCreate", "cuCtxRecordEvent", "cuEventQuery", "cuEventSynchronize"]
)
def test_a_call_behind_a_deferred_free_may_fail(as_torch, call):
    result = run("OnlyChurn", SPLIT, as_torch, STAND_IN_FAIL=f"{call}:3")
    assert "stand-in driver: failing" in result.stderr
    result.assert_clean()
