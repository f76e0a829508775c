"""What the summary claims, and when --require-coverage fails a run."""

import json
from pathlib import Path

import pytest

from launcher_harness import cudaguard, merged, report
from scenario_harness import PROGRAM

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def write_coverage(name="run", **coverage):
    Path(name).write_text(json.dumps({"schema": 1, "record": "summary", "coverage": coverage}))
    return name


@pytest.mark.parametrize(
    ("coverage", "status"),
    [
        ({}, 0),
        ({"launches_unchecked": 3}, 86),
        ({"launches_unchecked": 3, "launches_guarded": 1}, 86),
        ({"launches_unchecked": 3, "launches_partial": 1}, 0),
        ({"launches_guarded": 3, "launches_exact": 1}, 0),
        ({"launches_guarded": 3, "cublas_calls_checked": 1}, 0),
    ],
)
def test_coverage_is_lacking_when_kernels_ran_and_none_was_checked(coverage, status):
    assert (
        cudaguard("report", "--require-coverage", write_coverage(**coverage)).returncode == status
    )


def test_the_launcher_says_why_guards_alone_fail_it():
    command = ["--inline=0", "--", PROGRAM, "OneCleanLaunch"]
    assert cudaguard(*command).returncode == 0
    done = cudaguard("--require-coverage", *command)
    assert done.returncode == 86 and "none had its accesses checked" in done.stderr


@pytest.mark.parametrize("form", ["text", "junit", "github", "html"])
def test_partial_launches_are_added_up_and_shown(form):
    runs = [write_coverage(name, launches_exact=1, launches_partial=2) for name in "ab"]
    assert merged(*runs)["summary"]["coverage"]["launches_partial"] == 4
    assert "2 exact, 4 partial, 0 guarded" in report(form, *runs)


def test_a_gap_of_many_kernels_takes_one_line():
    reasons = [{"id": "no-ptx", "text": f"kernel{n} has no PTX", "count": n} for n in range(1, 11)]
    text = report("text", write_coverage(launches_exact=1, reasons=reasons))
    (line,) = [line for line in text.splitlines() if "coverage:" in line]
    assert "kernel10 " in line and "9 more" in line and "[no-ptx: 55]" in line
