"""A program's own pool, described with NVTX's memory annotations."""

import pytest

import harness

SOURCE = harness.REPOSITORY / "tests" / "frameworks" / "nvtx_pool.cc"


def run(steps, options="", env=None):
    command = [harness.BUILD / "programs" / "nvtx_pool", *steps.split()]
    return harness.run_on_stand_in(command, options, env)


@pytest.mark.parametrize(
    "steps",
    [
        "pool add 0 100 add 100 50 clear 0 100 clear 100 50",
        "pool add 0 100 resize 0 200 clear 0 200",
        "pool add 0 100 free 0 add 0 300 clear 0 300",
        "pool add 0 100 clear 0 4096",
        "pool add 0 100 add 100 50 free 100 close clear 0 200 clear 100 1",
        "layout add 0 100 clear 0 200",
    ],
)
def test_correct_use_is_silent(steps):
    run(steps).assert_clean()


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ("pool add 0 100 add 100 50 clear 0 101", "out-of-bounds-write"),
        ("pool add 0 100 resize 0 50 clear 0 51", "out-of-bounds-write"),
        ("add 0 100 clear 0 101", "out-of-bounds-write"),
        ("pool add 0 100 free 0 clear 0 1", "use-after-free"),
        ("pool add 0 100 add 100 50 reset clear 100 1", "use-after-free"),
    ],
)
def test_misuse_is_caught(steps, kind):
    run(steps).only(kind)


def test_block_has_its_own_stack():
    allocation = run("pool add 64 100 clear 64 101").only("out-of-bounds-write")["allocation"]
    assert allocation["size"] == 100
    assert harness.is_at(allocation["stack"][0], SOURCE, "ADD")


def test_off_or_another_tool_leaves_the_pool_whole():
    steps = "pool add 0 100 clear 0 101"
    run(steps, "pools=off").assert_clean()
    run(steps, env={"NVTX_INJECTION64_PATH": "libm.so.6"}).assert_clean()
