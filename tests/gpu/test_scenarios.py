"""Holds every BUGGY and CORRECT scenario to the marks in its source."""

import re
import subprocess
from collections import defaultdict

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
INTRINSICS = re.compile(r"(atomic_functions|intrinsics|cuda_fp16)\.h(pp)?$")
PLACES = {
    "BUG": lambda finding: finding["stack"],
    "ACCESS": lambda finding: [finding.get("kernel", {})],
    "ALLOC": lambda finding: finding.get("allocation", {}).get("stack", []),
    "FREE": lambda finding: finding.get("allocation", {}).get("free_stack", []),
    "CAPTURED": lambda finding: [f for r in finding.get("related_stacks", []) for f in r["stack"]],
}


def each_process(*macros, builds=BUILDS):
    """The scenarios of these macros, in groups that share a process."""
    groups = defaultdict(list)
    for scenario in SCENARIOS.values():
        if scenario.macro in macros:
            groups[scenario.source.stem, scenario.name if scenario.alone else ""].append(scenario)
    parameters = [
        pytest.param(
            group,
            build,
            id="-".join(filter(None, [stem, name, build])),
            marks=[pytest.mark.exclusive] if stem == "pressure" else [],
        )
        for (stem, name), group in groups.items()
        for build in [None, *([] if name else builds.get(stem, []))]
    ]
    return pytest.mark.parametrize(("group", "build"), parameters)


def others(group):
    return [scenario.name for scenario in group[1:]]


def complaints(scenario, findings, build):
    for finding in findings:
        if finding["kind"] not in scenario.kinds or finding["blame"] == "library":
            yield f"{scenario.name}: unexpected {finding['kind']}: {finding['message']}"
    for mark, places in PLACES.items():
        seen = lines_in([p for finding in findings for p in places(finding)], scenario.source)
        files = [p.get("file") or "" for finding in findings for p in places(finding)]
        if build == "debug" and mark == "ACCESS" and any(map(INTRINSICS.search, files)):
            # With -G an intrinsic is a function of its own, so the finding has the header's line.
            seen |= {number for number, text in scenario.lines if re.search(r"atomic|__ld", text)}
        for line in sorted(scenario.marked(mark) - seen):
            yield f"{scenario.name}: no finding has the {mark} on line {line}"


@each_process("BUGGY", "CORRECT", "SCENARIO", builds={})
def test_is_correct_natively(group, build):
    command = group[0].command(*others(group), "fixed")
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    if done.returncode == 77:
        pytest.skip("a library that it loads is missing")
    assert done.returncode == 0, done.stderr


@each_process("BUGGY", "CORRECT")
def test_is_undisturbed(group, build):
    result = group[0].run(*others(group), "fixed", build=build)
    result.assert_clean()
    if group[0].source.stem.startswith("kernel_"):
        assert result.coverage["launches_exact"] > 0, result.stderr
        assert result.coverage["launches_guarded"] == 0, result.stderr


@each_process("BUGGY")
def test_is_caught(group, build):
    result = group[0].run(*others(group), build=build)
    problems, unclaimed = [], result.findings
    for scenario in group:
        bugs = scenario.marked("BUG")
        own = [f for f in unclaimed if bugs & lines_in(f["stack"], scenario.source)]
        unclaimed = [f for f in unclaimed if f not in own]
        problems += complaints(scenario, own, build)
    problems += [f"on no BUG line: {finding['message']}" for finding in unclaimed]
    assert not problems, "\n".join([*problems, result.stderr])
    assert result.status == harness.EXIT_ON_ERROR, result.stderr
