"""A baseline accepts the bugs that it holds, and neither more nor larger ones."""

import json
from pathlib import Path

import pytest

from launcher_harness import STEPS, cudaguard, finding, frame, merged, report, write_process

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def status_against(baseline, *findings):
    return cudaguard("report", "--baseline", baseline, write_process("run", *findings)).returncode


def native(line, build, program="/bin/app"):
    stack = [frame("Step", "step.cc", line), frame("main", "main.cc", 9) | {"module": program}]
    return finding(stack=[place | {"build_id": build} for place in stack], process=build * 8)


def script(line, process, text="copy(a)"):
    place = {"function": "step", "file": "step.py", "line": line, "source": text}
    return finding(stack=[place], process=process * 8)


@pytest.mark.parametrize("form", ["lines", "merged"])
@pytest.mark.parametrize("at", [native, script])
def test_recording_a_bug_again_after_an_edit_makes_no_room_for_another(at, form):
    write_process("lines", at(10, "aa"), at(20, "bb"))
    Path("merged").write_text(report("json", "lines"))
    assert status_against(form, at(30, "cc")) == 0
    assert status_against(form, at(20, "cc"), at(21, "cc")) == 86
    assert status_against(form, at(19, "cc"), at(20, "cc")) == 86


def test_two_bugs_that_separate_processes_found_both_stay_known_after_an_edit():
    write_process("scripts", script(10, "aa"), script(11, "bb", "copy(b)"))
    assert status_against("scripts", script(20, "cc"), script(21, "dd", "copy(b)")) == 0
    write_process("programs", native(10, "aa", "/one"), native(11, "bb", "/two"))
    assert status_against("programs", native(20, "cc", "/one"), native(21, "dd", "/two")) == 0
    assert status_against("programs", native(20, "cc", "/one"), native(21, "cc", "/one")) == 86


def reaching(offset, **fields):
    access = {"address": "0x1000", "size": 4, "offset": offset}
    return finding(access=access, allocation={"address": "0x1000", "size": 100}, **fields)


@pytest.mark.parametrize(
    ("known", "offset", "status"),
    [
        (reaching(100), 104, 0),
        (reaching(100), 1000, 86),
        (reaching(-4), -5000, 86),
        (reaching(100, overrun=4000), 4000, 0),
        (reaching(100, overrun=4000), 5000, 86),
        (reaching(100, count=50), 5000, 0),  # It does not say how far the other 49 reached.
        (reaching(100, count=50), 100_000, 86),
    ],
)
def test_an_overrun_may_not_outgrow_the_known_one(known, offset, status):
    assert status_against(write_process("baseline", known), reaching(offset)) == status


def test_a_later_overrun_at_a_known_site_is_judged_too():
    def run(sizes, *flags):
        return cudaguard(*flags, "--", STEPS, f"overrun={sizes}")

    run("4", "--json=small")
    run("4,3000", "--json=growing")
    assert merged("growing")["findings"][0]["overrun"] == 3000
    assert run("4,3000", "--baseline=growing").returncode == 0
    assert run("4,8", "--baseline=small").returncode == 0
    done = run("4,3000", "--baseline=small")
    assert done.returncode == 86 and "at most 256 bytes" in done.stderr
    assert done.stdout == "overrun gave 0\noverrun gave 1\n"


def test_reports_hold_the_program_but_not_its_arguments():
    cudaguard("--json=out", "--trace=trace", "--", STEPS, "read", "kill", "--token=secret")
    old = {"schema": 1, "record": "start", "pid": 1, "command": ["./app", "--token=secret"]}
    Path("old").write_text(json.dumps(old))
    texts = [Path("out").read_text(), Path("trace").read_text(), report("html", "out", "old")]
    assert all(STEPS.name in text and "secret" not in text for text in texts)
