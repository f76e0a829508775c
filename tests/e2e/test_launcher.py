"""`cudaguard -- COMMAND`, its help texts and `cudaguard doctor`."""

import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from launcher_harness import (
    CUDAGUARD,
    STEPS,
    assert_refused,
    cudaguard,
    environment,
    execute,
    merged,
    output_of,
)

pytestmark = pytest.mark.usefixtures("in_empty_folder")

LOSE_RECORDS = 'rm -r "${CUDAGUARD_RUN_FOLDER:?}"'


def shell(script, *flags, **keywords):
    """The script finds the program in $0."""
    return cudaguard(*flags, "--", "sh", "-c", script, STEPS, **keywords)


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("$0 clean", 0),
        ("$0 read", 86),
        ("$0 read; exit 0", 86),
        ("$0 read; exit 5", 5),
        ("$0 clean kill; exit 0", 86),
        ("$0 read &", 86),
        ("$0 clean nap read &", 86),
        ("$0 read 2>&-; exit 0", 86),
        ("CUDAGUARD_OPTIONS=json=other $0 read; exit 0", 86),
        (f"{CUDAGUARD} -- $0 read; exit 0", 86),
        ("exec $0 clean kill", -signal.SIGKILL),
    ],
)
def test_status_covers_every_process(script, status):
    done = shell(script)
    assert done.returncode == status, done.stderr


def test_records_lost_to_a_full_disk_fail_the_run():
    done = shell("$0 clean fill-disk read; exit 0", "--allocator=native")
    assert done.returncode == 86 and "records were lost" in done.stderr


def test_a_launcher_passes_lost_records_on_to_an_outer_one():
    done = shell(f"{CUDAGUARD} -- sh -c '{LOSE_RECORDS}'; $0 clean")
    assert done.returncode == 86 and "records were lost" in done.stderr.splitlines()[-2]


@pytest.mark.parametrize(
    ("script", "flags"), [(LOSE_RECORDS, []), ("true", ["--require-coverage"])]
)
def test_the_sanitizers_summary_is_not_clean_when_the_run_went_unseen(script, flags):
    assert shell(script, "--tool=memcheck", *flags).stderr.endswith("ERROR SUMMARY: 1 error\n")


@pytest.mark.parametrize(("step", "status"), [("clean", 0), ("read", 86)])
def test_closed_streams_change_no_status(step, status):
    done = execute("sh", "-c", f"{CUDAGUARD} --json=out -- {STEPS} {step} <&- >&- 2>&-")
    assert done.returncode == status and merged("out")["unfinished"] == []


def test_ends_with_one_summary():
    done = shell("$0 read; $0 read; $0 clean; $0 clean kill")
    assert done.stderr.count("launches:") == 1
    assert "1 error, 0 warnings in 4 processes, 1 died" in done.stderr.splitlines()[-1]
    assert "died before its summary" in done.stderr


def test_names_a_finding_whose_text_a_script_hid():
    assert "out-of-bounds-read in " in shell("$0 read 2>/dev/null").stderr


def test_a_log_takes_all_the_text():
    assert shell("cd /; $0 read", "--log=log").stderr == ""
    assert Path("log").read_text().count("launches:") == 1


def test_passes_on_input_arguments_and_an_existing_preload():
    env = environment()
    env["LD_PRELOAD"] += " libm.so.6"
    script = 'cat; echo "$1"; echo "$LD_PRELOAD"'
    done = cudaguard("sh", "-c", script, "sh", "--json=a $b", input="in\n", env=env)
    assert done.stdout.startswith("in\n--json=a $b\n")
    assert done.stdout.endswith(f"libm.so.6:{harness.LIBRARY}\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGKILL])
def test_passes_on_signals(number, tmp_path):
    command = [CUDAGUARD, "--", STEPS, "hang"]
    with subprocess.Popen(
        command, env=environment(TMPDIR=str(tmp_path)), stdout=subprocess.PIPE
    ) as launcher:
        launcher.stdout.readline()
        launcher.send_signal(number)
        launcher.communicate(timeout=30)  # Ends only when the program has closed its stdout too.
    assert launcher.returncode == -number


def test_control_c_arrives_once():
    count = (
        "import signal as s, sys; s.pthread_sigmask(s.SIG_BLOCK, [2]); print('ready', flush=True)\n"
        "s.sigwait([2]); sys.exit(41 if s.sigtimedwait([2], 0.5) is None else 42)"
    )
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(CUDAGUARD, [CUDAGUARD, "--", sys.executable, "-c", count], environment())
    assert b"ready" in os.read(terminal, 100)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 41


def test_flags_win_over_the_environment():
    env = environment(CUDAGUARD_OPTIONS="exitcode=5:json='a:b,c'")
    assert cudaguard("--", STEPS, "read", env=env).returncode == 5
    assert cudaguard("--exitcode", "6", "--halt_on_error", STEPS, "read", env=env).returncode == 6
    assert merged("a:b,c")["processes"] == 2


@pytest.mark.parametrize(
    ("flags", "want"), [("--leaks", 1), ("--leaks 0", 0), ("--leaks=no --", 0), ("--leaks 1 --", 1)]
)
def test_a_switch_may_have_a_value(flags, want):
    assert cudaguard(*flags.split(), STEPS, "leak").stderr.count("[leak]") == want


def test_warns_when_nothing_was_checked():
    done = cudaguard("--json=out", "--", "true")
    assert done.returncode == 0 and "warning: nothing was checked" in done.stderr
    assert not os.listdir()
    assert cudaguard("--require-coverage", "--", "true").returncode == 86
    assert cudaguard("--require-coverage", "--", STEPS, "clean").returncode == 0


@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_names_a_static_program(flag):
    output_of("cc", flag, "-xc", "-", "-o", "heat.solver", input="int main() {}")
    assert "statically linked" in cudaguard("--", "./heat.solver").stderr
    done = cudaguard("doctor", "./heat.solver")
    assert done.returncode == 1 and "statically linked" in done.stdout


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
def test_names_a_setuid_program():
    shutil.copy(shutil.which("true"), "setuid")
    os.chown("setuid", 12345, -1)
    os.chmod("setuid", 0o4755)
    assert "is setuid" in cudaguard("--", "./setuid").stderr


@pytest.mark.parametrize(
    ("flags", "want"),
    [
        ("--halt-on-eror", "did you mean --halt-on-error?"),
        ("--jso=out", "did you mean --json?"),
        ("-x", "unknown option"),
        ("--guard=strat", "did you mean start?"),
        ("--json", "--json needs a value"),
        ("--require-coverage=1", "takes no value"),
        ("--gen-suppressions rules", "--gen-suppressions=rules"),
        ("--json=missing/out.%p", "cannot write json=missing/out."),
        ("--log=.", "Is a directory"),
        ("--tool racechek", "did you mean racecheck"),
        ("--launch-count 5", "--launch-count is not supported"),
        ("--xml --save out", "--format=junit"),
        ("--gen-suppressions=missing/rules", "cannot write --gen-suppressions=missing/rules"),
        ("--kernel-name regex=a[0-9]", "--kernels"),
    ],
)
def test_a_bad_flag_stops_before_the_command(flags, want):
    assert_refused(cudaguard(*flags.split(), "--", "echo", "ran"), want)


def test_a_command_that_cannot_run_gives_the_shells_status():
    Path("text").touch()
    assert cudaguard("--", "./missing").returncode == 127
    assert cudaguard("--", "./text").returncode == 126
    assert_refused(cudaguard(), "no command")


def test_the_options_page_is_current():
    page = (harness.REPOSITORY / "docs" / "options.md").read_text()
    assert output_of(CUDAGUARD, "manual", "--format=markdown") == page, (
        "run: build/bin/cudaguard manual --format=markdown > docs/options.md"
    )


def test_help_man_page_and_completion_know_every_option():
    rows = (harness.REPOSITORY / "base" / "options.inc").read_text().splitlines()
    flags = ["--" + r.split('"')[1].replace("_", "-") for r in rows if r.startswith("CUDAGUARD_")]
    assert "--halt-on-error" in flags
    for arguments in (["--help"], ["manual"], ["manual", "--format=bash"]):
        text = output_of(CUDAGUARD, *arguments).replace("\\-", "-")
        assert [flag for flag in flags if flag not in text] == []


@pytest.mark.parametrize(
    ("words", "want"),
    [
        ("rep", "report"),
        ("--halt", "--halt-on-error"),
        ("report --format = sa", "sarif"),
        ("-- ls --halt", ""),
    ],
)
def test_bash_completes(words, want):
    script = output_of(CUDAGUARD, "manual", "--format=bash")
    script += f"COMP_WORDS=(cudaguard {words}) COMP_CWORD={len(words.split())}\n"
    script += '_cudaguard; echo "${COMPREPLY[*]}"'
    assert output_of("bash", "-c", script).strip() == want


def test_doctor_reports_the_machine_and_the_program():
    done = cudaguard("doctor", STEPS)
    states = {line[9:20].strip(): line.split()[0] for line in done.stdout.splitlines()}
    assert done.returncode == 0
    assert [states[topic] for topic in ("driver", "VMM", "debug info")] == ["ok"] * 3
    assert {"CUPTI", "PTX"} <= states.keys()
    execute("strip", STEPS, "-o", "stripped")
    assert "--debug-path" in cudaguard("doctor", "./stripped").stdout
    assert_refused(cudaguard("doctor", "./missing"), "missing")


def test_doctor_takes_a_library_but_no_program_for_another_processor():
    shutil.copy(harness.LIBRARY, "plugin")
    assert cudaguard("doctor", "./plugin").returncode == 0
    elf = STEPS.read_bytes()
    Path("arm").write_bytes(elf[:18] + (183).to_bytes(2, "little") + elf[20:])  # EM_AARCH64
    done = cudaguard("doctor", "./arm")
    assert done.returncode == 1 and "not an x86-64 program" in done.stdout


def test_doctor_names_an_old_driver(tmp_path):
    source = """int cuInit(unsigned flags) { return 0; }
    int cuDriverGetVersion(int* version) { *version = 12020; return 0; }"""
    output_of("cc", "-shared", "-fPIC", "-xc", "-", "-o", "libcuda.so.1", input=source)
    text = cudaguard("doctor", env=environment(LD_LIBRARY_PATH=str(tmp_path))).stdout
    assert "blocked  driver      for CUDA 12.2" in text and "555 or later" in text
