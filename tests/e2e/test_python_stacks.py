"""Python frames in stacks, under each supported interpreter that is installed."""

import shutil
from pathlib import Path

import pytest

import harness
from python.interpreters import SUPPORTED, interpreter

PROGRAM = Path(__file__).parent / "python" / "frames.py"
DEVICE = PROGRAM.with_name("device.py")


def run(version, scenario, program=PROGRAM):
    return harness.run_on_stand_in([interpreter(version), program, scenario])


def names(stack):
    return [frame.get("function") for frame in stack]


@pytest.fixture(params=SUPPORTED)
def version(request):
    return request.param


def test_stack_is_the_traceback(version):
    finding = run(version, "nested").only("out-of-bounds-write")
    stack = finding["stack"]
    assert names(stack) == ["clear", "overrun", "generator", "__init__", "nested", "<module>"]
    assert harness.is_at(stack[0], DEVICE, "CLEAR") and harness.is_at(stack[1], PROGRAM, "OVERRUN")
    assert stack[4]["source"] == "Größe(turn == 99)"
    assert harness.is_at(finding["allocation"]["stack"][0], DEVICE, "ALLOCATE")


def test_native_frames_keep_their_place(version):
    stack = run(version, "called_back").only("out-of-bounds-write")["stack"]
    assert names(stack[:3] + stack[-2:]) == [
        *("clear", "overrun", "compare"),
        *("called_back", "<module>"),
    ]
    assert {Path(frame["module"]).name for frame in stack[3:-2]} == {"libc.so.6"}


def test_freed_code_is_not_mistaken_for_the_next(version):
    findings = run(version, "short_lived_code").findings
    assert [finding["stack"][1]["file"] for finding in findings] == ["a", "b", "c"]


@pytest.mark.parametrize("worker", ["thread", "spawned", "forked"])
def test_worker(version, worker):
    stack = run(version, worker).only("out-of-bounds-write")["stack"]
    assert names(stack[:3]) == ["clear", "overrun", "run"]


def test_unknown_version_gets_native_frames_and_a_note():
    result = run("3.8", "nested")
    assert "ffi_call" in names(result.only("out-of-bounds-write")["stack"])
    assert "python-version" in result.reasons


def test_path_in_any_script(version, tmp_path):
    for folder in ("é", "目录", "😀"):
        copy = shutil.copytree(PROGRAM.parent, tmp_path / folder) / PROGRAM.name
        result = run(version, "overrun", copy)
        assert result.only("out-of-bounds-write")["stack"][1]["file"] == str(copy)
