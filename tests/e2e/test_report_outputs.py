"""What the preloaded library writes, and that writing it never harms the program."""

import json
import os
import shutil
from pathlib import Path

import jsonschema
import pytest

import harness
from launcher_harness import STEPS, STEPS_SOURCE, assert_refused, environment, execute, merged

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def preloaded(options=""):
    preload = f"{environment()['LD_PRELOAD']} {harness.LIBRARY}"
    return environment(LD_PRELOAD=preload, CUDAGUARD_OPTIONS=options)


def run(*steps, options="", **keywords):
    return execute(STEPS, *steps, env=preloaded(options), **keywords)


def records(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def test_a_clean_run_prints_one_line():
    done = run("clean")
    assert done.returncode == 0
    assert (
        done.stderr
        == "cudaguard: 0 errors, 0 warnings; launches: 0 exact, 0 guarded, 0 unchecked\n"
    )


def test_without_cuda_nothing_is_written():
    done = run("chdir", options="json=out:log=log:trace=trace")
    assert (done.returncode, done.stderr, os.listdir()) == (0, "", [])


def test_the_text_names_the_line_and_is_coloured_on_request():
    place = f"report_steps.cc:{harness.marked_line(STEPS_SOURCE, 'READ')}"
    lines = run("read").stderr.splitlines()
    assert lines[0].startswith("cudaguard: error[out-of-bounds-read]: ")
    assert lines[-2].startswith("cudaguard: summary: out-of-bounds-read in ")
    assert lines[-2].endswith(place)
    assert "\x1b" not in "".join(lines)
    assert "\x1b[1;31merror[" in run("read", options="color=always").stderr


def test_one_source_line_is_one_site():
    result = harness.run_on_stand_in([STEPS, "write", "write"])
    result.only("out-of-bounds-write")
    assert [site["count"] for site in result.summary["sites"]] == [6]
    assert "6 times" in result.stderr


def test_records_follow_the_published_schema():
    schema = json.loads((harness.REPOSITORY / "docs" / "report.schema.json").read_text())
    run("read", "write", "leak", options="json=out:leaks=1")
    run("clean", "kill", options="json=out")
    assert {r["record"] for r in records("out")} == {"start", "finding", "summary"}
    for record in [*records("out"), merged("out")]:
        jsonschema.validate(record, schema)


@pytest.mark.parametrize(
    ("steps", "options", "status"),
    [
        ("read", "", 86),
        ("read _exit", "", 86),
        ("read fail", "", 3),
        ("read", "exitcode=7", 7),
        ("read", "exitcode=0", 0),
        ("read fail", "halt_on_error=1", 86),
    ],
)
def test_exit_status(steps, options, status):
    assert run(*steps.split(), options=options).returncode == status


def test_halting_stops_at_the_first_finding_and_sums_up():
    run("read", "write", options="halt_on_error=1:json=out")
    assert [r["record"] for r in records("out")] == ["start", "finding", "summary"]


@pytest.mark.skipif(not shutil.which("gdb"), reason="no gdb")
def test_halting_under_gdb_shows_the_guilty_frame():
    setup = [
        f"set environment {name} {preloaded('halt_on_error=1')[name].strip()}"
        for name in ("LD_PRELOAD", "CUDAGUARD_OPTIONS")
    ]
    commands = [f"-ex={line}" for line in ["set startup-with-shell off", *setup, "run", "bt"]]
    done = execute(
        "gdb", "-nx", "-batch", *commands, "--args", STEPS, "read", env=environment(LD_PRELOAD="")
    )
    assert "SIGTRAP" in done.stdout
    assert f"report_steps.cc:{harness.marked_line(STEPS_SOURCE, 'READ')}" in done.stdout


def test_print_limit_holds_back_text_only():
    done = run("read", "write", options="print_limit=1:json=out")
    assert done.stderr.count("error[") == 1
    assert records("out")[-1]["errors"] == 2


def test_a_forked_child_is_silent_and_keeps_its_status():
    done = run("read", "fork", options="json=out")
    assert "child gave 0" in done.stdout and done.stderr.count("1 error") == 1
    assert [r["record"] for r in records("out")].count("summary") == 1


@pytest.mark.parametrize("option", ["log", "json", "trace", "suppressions", "baseline"])
def test_a_path_that_cannot_be_opened_is_one_line(option):
    assert_refused(run("read", options=f"{option}=missing/file"), "missing/file", "No such file")


def test_a_mistyped_option_stops_the_run():
    assert_refused(run("read", options="halt_on_eror=1"), "halt_on_error")


@pytest.mark.parametrize(("step", "status"), [("clean", 0), ("read", 86)])
def test_a_full_disk_changes_no_status(step, status):
    done = run(step, options="json=/dev/full:log=/dev/full:trace=/dev/full")
    assert done.returncode == status and "records are missing" in done.stderr
    # The stand-in's guarded memory is a file, which the limit would hit too.
    options = "json=out:log=log:trace=trace:allocator=native"
    assert run("clean", "fill-disk", step, options=options).returncode == status


def test_a_broken_stderr_raises_no_signal():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as broken:
        done = run("read", "read", stderr=broken)
    assert (done.returncode, done.stdout.count("read gave")) == (86, 2)


@pytest.mark.parametrize(
    "steps", ["clean reuse-stderr read", "reuse-stderr read", "clean reuse-rest read"]
)
def test_nothing_lands_in_a_reused_descriptor(steps):
    done = run(*steps.split(), "chdir", options="json=out")
    assert (done.returncode, Path("data").read_text()) == (86, "")
    assert [r["record"] for r in records("out")] == ["start", "finding", "summary"]


def test_processes_share_a_json_file_and_a_trace():
    script = 'for i in 1 2 3 4; do "$0" read write & done; wait'
    execute("sh", "-c", script, STEPS, env=preloaded("json=out:trace=trace"))
    assert len(records("out")) == 4 * 4
    events = json.loads(Path("trace").read_text())["traceEvents"]
    assert len({(e["pid"], e["name"]) for e in events if e.get("cat") == "finding"}) == 4 * 2


def test_the_trace_shows_library_calls_and_findings_in_order():
    for arguments in ([], ["--bug"]):
        execute(STEPS.with_name("sliced_sgemm"), *arguments, env=preloaded("trace=trace"))
    events = json.loads(Path("trace").read_text())["traceEvents"]
    timeline = sorted(
        (e for e in events if e.get("cat") in ("library", "finding")), key=lambda e: e["ts"]
    )
    assert [e["name"] for e in timeline] == ["cublasSgemm"] * 5 + ["out-of-bounds-read"]
