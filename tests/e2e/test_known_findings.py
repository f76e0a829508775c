"""Suppressions, padding rules and baselines."""

import os
from pathlib import Path

import pytest

from launcher_harness import (
    CUDAGUARD,
    STEPS,
    assert_refused,
    cudaguard,
    execute,
    finding,
    frame,
    merged,
    output_of,
    report,
    write_process,
)

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.fixture(params=["with symbols", "stripped"])
def program(request):
    if request.param == "with symbols":
        return STEPS
    output_of("strip", STEPS, "-o", "stripped")
    return "./stripped"


def test_generated_rules_let_the_call_through_and_hide_nothing_else(program):
    first = cudaguard("--gen-suppressions=rules", "--", program, "read")
    assert (first.returncode, first.stdout) == (86, "read gave 1\n")
    assert "pad=1024 " in Path("rules").read_text()
    second = cudaguard("--suppressions=rules", "--json=out", "--", program, "read")
    assert (second.returncode, second.stdout) == (0, "read gave 0\n"), second.stderr
    assert "1 suppressed" in second.stderr and "unused" not in second.stderr
    assert merged("out")["findings"] == []
    assert cudaguard("--suppressions=rules", "--", program, "read", "write").returncode == 86


def test_generating_again_keeps_the_file_and_adds_what_is_missing():
    Path("rules").write_text("# mine\nkind=leak")
    cudaguard("--gen-suppressions=rules", "--", STEPS, "read")
    once = Path("rules").read_text()
    cudaguard("--gen-suppressions=rules", "--", STEPS, "read")
    assert once.startswith("# mine\nkind=leak\n") and Path("rules").read_text() == once


def test_ranks_can_generate_into_one_file():
    Path("rules").write_text("kind=leak\n" * 20_000)  # Slow to read, so that they meet.
    for rank in range(6):
        write_process(str(rank), finding(stack=[frame(f"Rank{rank}", "a.cc", 1)]))
    script = 'for rank in 0 1 2 3 4 5; do "$0" report --gen-suppressions=rules $rank & done; wait'
    output_of("sh", "-c", script, CUDAGUARD)
    rules = Path("rules").read_text()
    assert (rules.count("kind=leak"), rules.count("caller=Rank")) == (20_000, 6)


def test_a_report_does_not_call_a_rule_unused_that_the_run_used():
    Path("rules").write_text("function=*ReadTooMuch\nkernel=gone\npad=1K function=*Allocate\n")
    cudaguard("--suppressions=rules", "--json=with", "--", STEPS, "read")
    cudaguard("--json=without", "--", STEPS, "read")
    for run in ("with", "without"):
        summary = merged("--suppressions=rules", run)["summary"]
        assert summary["unused_suppressions"] == ["rules:2: kernel=gone"], run


@pytest.mark.parametrize("flag", ["suppressions", "baseline"])
def test_a_pipe_is_refused_since_only_one_process_could_read_it(flag):
    done = execute("bash", "-c", f'"$0" --{flag}=<(echo) -- echo ran', CUDAGUARD)
    assert_refused(done, "is a pipe")


def test_a_rule_is_unused_only_if_no_process_used_it():
    Path("rules").write_text("function=*ReadTooMuch\nkernel=gone\npad=1K function=*Allocate\n")
    done = cudaguard("--suppressions=rules", "--", "sh", "-c", "$0 clean; $0 read", STEPS)
    (line,) = [line for line in done.stderr.splitlines() if "unused" in line]
    assert done.returncode == 0 and line.endswith("rules:2: kernel=gone")


@pytest.mark.parametrize("form", ["lines", "merged"])
def test_a_baseline_fails_only_new_findings(program, form):
    cudaguard("--json=lines", "--", program, "read")
    Path("merged").write_text(report("json", "lines"))
    known = cudaguard(f"--baseline={form}", "--", program, "read")
    assert (known.returncode, known.stdout) == (0, "read gave 0\n"), known.stderr
    assert "1 in the baseline" in known.stderr
    assert (
        cudaguard("--baseline", form, "--json=new", "--", program, "read", "write").returncode == 86
    )
    assert {f["kind"] for f in merged("new")["findings"]} == {"out-of-bounds-write"}


def test_a_baseline_survives_shifted_lines_but_not_a_second_bug_beside_the_first():
    write_process("baseline", finding(line=58))
    assert (
        cudaguard("report", "--baseline=baseline", write_process("a", finding(line=70))).returncode
        == 0
    )
    two = write_process("b", finding(line=70), finding(line=58))
    assert cudaguard("report", "--baseline=baseline", two).returncode == 86


@pytest.mark.parametrize(
    ("build", "offset", "status"), [("aa", 16, 0), ("aa", 32, 86), ("bb", 32, 0)]
)
def test_in_an_unchanged_stripped_binary_another_place_is_new(build, offset, status):
    def at(build, offset):
        return finding(stack=[{"module": "/bin/app", "build_id": build, "offset": offset}])

    write_process("baseline", at("aa", 16))
    assert (
        cudaguard(
            "report", "--baseline=baseline", write_process("run", at(build, offset))
        ).returncode
        == status
    )


def test_a_baseline_cannot_be_the_output():
    write_process("out", finding())
    assert_refused(cudaguard("--baseline=out", "--json=./out", "--", "true"), "both")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_work(encoding):
    def resave(name, text):
        Path(name).write_bytes(("\n" + text).replace("\n", "\r\n\r\n").encode(encoding))
        return name

    run = Path(write_process("run", finding()))
    assert merged(resave("copy", run.read_text())) == merged(run)
    for flag, text in [
        ("suppressions", "# é\nfunction=Step\n"),
        ("baseline", run.read_text()),
        ("baseline", report("json", run)),
    ]:
        assert merged(f"--{flag}", resave("known", text), run)["findings"] == []


@pytest.mark.parametrize(
    ("flag", "text", "want"),
    [
        ("suppressions", "kind=leak\nkernal=a\n", "bad:2: unknown key"),
        ("gen-suppressions", "kind=leak\nkernal=a\n", "bad:2: unknown key"),
        ("baseline", '[\n{"schema": 1}\n]', "bad:1: this is a JSON list"),
        ("baseline", "\nnonsense\n", "bad:2: not valid JSON"),
        ("baseline", '{"schema": 1, "rec', "bad:1: "),
    ],
)
def test_a_malformed_file_stops_before_the_command(flag, text, want):
    Path("bad").write_text(text)
    assert_refused(cudaguard(f"--{flag}=bad", "--", "echo", "ran"), want)


@pytest.mark.parametrize("flag", ["suppressions", "baseline"])
def test_an_oversized_file_is_refused(flag):
    Path("huge").touch()
    os.truncate("huge", 2 << 30)
    assert_refused(cudaguard(f"--{flag}=huge", "--", "true"), "huge", "limit")
    assert_refused(cudaguard(f"--{flag}=/dev/zero", "--", "true"), "not UTF-8 text")
