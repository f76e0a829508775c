"""Runs a command for a limited time, and leaves none of its processes holding the GPU."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SECONDS_TO_DIE = 30


@dataclass
class Outcome:
    status: int | None  # None if it ran past the limit.
    seconds: float
    stdout: str
    stderr: str


def _live_processes() -> Iterator[tuple[int, int, int]]:
    """The id, parent and group of each."""
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, parent, group = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:3]
            if state != b"Z":
                yield int(folder.name), int(parent), int(group)


def _kill_tree(leader: int) -> None:
    """Kills its process group, and any other that a descendant has moved to."""
    processes = list(_live_processes())
    family = [leader]
    for member in family:
        family += [pid for pid, parent, _ in processes if parent == member]
    groups = {leader, *(group for pid, _, group in processes if pid in family)}
    for group in groups:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    # Device memory is given back only as a process ends, and the next run may need it.
    deadline = time.monotonic() + SECONDS_TO_DIE
    while any(g in groups for _, _, g in _live_processes()) and time.monotonic() < deadline:
        time.sleep(0.05)


def run_limited(command: list[str], environment: dict[str, str], limit: float) -> Outcome:
    with (
        tempfile.TemporaryFile("w+", errors="replace") as stdout,
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
    ):
        start = time.perf_counter()
        process = subprocess.Popen(
            command, env=environment, stdout=stdout, stderr=stderr, start_new_session=True
        )
        # A wait with a timeout polls, which would add up to 50 ms to the time.
        waiter = threading.Thread(target=process.wait, daemon=True)
        try:
            waiter.start()
            waiter.join(limit)
        finally:
            seconds, status = time.perf_counter() - start, process.returncode
            if status is None:
                _kill_tree(process.pid)
        stdout.seek(0)
        stderr.seek(0)
        return Outcome(status, seconds, stdout.read(), stderr.read())
