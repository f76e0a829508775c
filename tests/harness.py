"""Runs a program under the preload and parses what cudaguard wrote."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
# A build tree or an install tree: both hold lib/libcudaguard.so and bin/cudaguard.
BUILD = Path(os.environ.get("CUDAGUARD_BUILD", REPOSITORY / "build")).resolve()
LIBRARY = BUILD / "lib" / "libcudaguard.so"
# A sanitizer's runtime must come first.
PRELOAD = f"{os.environ.get('CUDAGUARD_TEST_PRELOAD', '')} {LIBRARY}".strip()
STAND_IN = BUILD / "stand_in"
NEWEST_CUDA = REPOSITORY / ".venv" / "newest-cuda" / "nvidia" / "cu13"  # From scripts/setup --ci.
EXIT_ON_ERROR = 86
MPI_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    records: list

    def of(self, record):
        return [r for r in self.records if r["record"] == record]

    @property
    def findings(self):
        return self.of("finding")

    @property
    def summary(self):
        assert self.of("summary"), self.stderr
        return self.of("summary")[-1]

    @property
    def coverage(self):
        return self.summary["coverage"]

    @property
    def reasons(self):
        """The text of each gap in the coverage, by its id."""
        return {reason["id"]: reason["text"] for reason in self.coverage["reasons"]}

    def assert_clean(self):
        assert self.status == 0 and not self.findings, self.stdout + self.stderr
        assert self.summary["errors"] == 0

    def only(self, kind):
        """The run's single finding, which must be of this kind."""
        assert [f["kind"] for f in self.findings] == [kind], self.stdout + self.stderr
        return self.findings[0]


def run(command, options="", env=None, timeout=120, **keywords):
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "LD_PRELOAD": PRELOAD,
            "CUDAGUARD_OPTIONS": f"json={folder}/%p.jsonl:{options}".rstrip(":"),
        }
        done = subprocess.run(
            [str(part) for part in command],
            env=os.environ | settings | (env or {}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
            **keywords,
        )
        lines = [line for f in sorted(Path(folder).iterdir()) for line in f.read_text().split("\n")]
    records = [json.loads(line) for line in lines if line]
    return Result(done.returncode, done.stdout, done.stderr, records)


def run_on_stand_in(command, options="", env=None, **keywords):
    return run(command, options, {"LD_LIBRARY_PATH": str(STAND_IN)} | (env or {}), **keywords)


def marked_line(source, mark):
    """The number of the one line of `source` that ends in the comment `mark`."""
    lines = enumerate(Path(source).read_text().splitlines(), 1)
    (number,) = [n for n, text in lines if re.search(rf"(//|#) {re.escape(mark)}$", text)]
    return number


def is_at(place, source, mark):
    """Whether a frame or kernel record is at the marked line."""
    same_file = Path(place.get("file") or "").name == Path(source).name
    return same_file and place.get("line") == marked_line(source, mark)


def passes_through(stack, source, mark):
    return any(is_at(frame, source, mark) for frame in stack)
