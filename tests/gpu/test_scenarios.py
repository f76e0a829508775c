"""Holds every BUGGY and CORRECT scenario to the marks in its source."""

import subprocess

import pytest

import harness
from gpu_harness import SCENARIOS, lines_in

# The further builds in scenarios/CMakeLists.txt.
BUILDS = {
    "allocations": ["static"],
    "copies": ["per_thread"],
    "graphs": ["per_thread"],
    "kernel_bugs": ["debug", "rdc", "ptx_only"],
    "kernel_correct": ["debug", "rdc"],
}


def each(*macros, builds_of=None):
    """The scenarios of these macros; those of `builds_of` also in each further build."""
    parameters = []
    for scenario in SCENARIOS.values():
        stem = scenario.source.stem
        further = BUILDS.get(stem, []) if scenario.macro == builds_of else []
        for build in [None, *further] if scenario.macro in macros else []:
            marks = [pytest.mark.exclusive] if stem == "pressure" else []
            name = f"{stem}-{scenario.name}-{build or 'plain'}"
            parameters.append(pytest.param(scenario, build, id=name, marks=marks))
    return pytest.mark.parametrize(("scenario", "build"), parameters)


@each("BUGGY", "CORRECT", "SCENARIO")
def test_is_correct_natively(scenario, build):
    done = subprocess.run(scenario.command("fixed"), capture_output=True, timeout=60, check=False)
    if done.returncode == 77:
        pytest.skip("a library that it needs is missing")
    assert done.returncode == 0, done.stderr


@each("BUGGY", "CORRECT", builds_of="CORRECT")
def test_is_undisturbed(scenario, build):
    result = scenario.run("fixed", build=build)
    result.assert_clean()
    if scenario.source.stem.startswith("kernel_"):
        assert result.coverage["launches_exact"] > 0, result.stderr
        assert result.coverage["launches_guarded"] == 0, result.stderr


@each("BUGGY", builds_of="BUGGY")
def test_is_caught(scenario, build):
    result = scenario.run(build=build)
    findings, log = result.findings, result.stderr
    assert findings, log
    assert {f["kind"] for f in findings} <= set(scenario.kinds), log
    assert {f["blame"] for f in findings} <= {"program", "unknown"}, log

    def lines(stack_of):
        return set().union(*(lines_in(stack_of(f), scenario.source) for f in findings))

    bugs = scenario.marked("BUG")
    assert not bugs - lines(lambda f: f["stack"]), log
    assert all(bugs & lines_in(f["stack"], scenario.source) for f in findings), log
    stacks = {
        "ACCESS": lambda f: [f.get("kernel", {})],
        "ALLOC": lambda f: f.get("allocation", {}).get("stack", []),
        "FREE": lambda f: f.get("allocation", {}).get("free_stack", []),
        "CAPTURED": lambda f: [x for r in f.get("related_stacks", []) for x in r["stack"]],
    }
    for mark, stack_of in stacks.items():
        assert not scenario.marked(mark) - lines(stack_of), f"{mark}\n{log}"
    assert result.status == harness.EXIT_ON_ERROR, log
