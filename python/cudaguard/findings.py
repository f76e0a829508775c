"""Tells a test runner what cudaguard has found since it last asked."""

from __future__ import annotations

import ctypes
import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from . import COMMAND


def loaded_library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
    except OSError:
        return None


@dataclass
class News:
    failures: str  # The reports of the findings that fail a run.
    warnings: str
    cuda_is_lost: bool


class FindingWatch:
    """Follows this process and its children. Create it before the first use of CUDA."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="cudaguard-")
        path = Path(self._folder.name, "records.jsonl")
        path.touch()
        self._records = path.open("rb")
        self._core: ctypes.CDLL | None = None
        self._lines_by_site: dict[str, bytes] = {}
        self._counts: dict[str, int] = {}
        os.environ["CUDAGUARD_WATCH_FOLDER"] = self._folder.name

    def take_over_printing(self, is_ours: bool) -> None:
        """While a later check() is sure to show a finding, cudaguard need not print it too."""
        marker = Path(self._folder.name, "in-test")
        if is_ours:
            marker.touch()
        else:
            marker.unlink(missing_ok=True)

    def close(self) -> None:
        self._records.close()
        self._folder.cleanup()

    def check(self) -> News | None:
        """Waits for the GPU first, so that a kernel's finding is not left to a later check."""
        counts = self._checkpoint()
        sites = dict.fromkeys(self._read_new_sites())
        # A site is written only the first time, but each test that reaches it must hear of it.
        for site, count in counts.items():
            if count > self._counts.get(site, 0) and site in self._lines_by_site:
                sites[site] = None
        self._counts = counts
        if not sites:
            return None
        cuda_is_lost = bool(self._core and self._core.cudaguard_has_faulted())
        return _render([self._lines_by_site[site] for site in sites], cuda_is_lost)

    def _checkpoint(self) -> dict[str, int]:
        self._core = self._core or loaded_library("libcudaguard-core.so")
        if self._core is None:
            return {}
        self._core.cudaguard_checkpoint.restype = ctypes.c_char_p
        rows = self._core.cudaguard_checkpoint().decode().splitlines()
        return {site: int(count) for site, count in map(str.split, rows)}

    def _read_new_sites(self) -> list[str]:
        sites = []
        for line in self._records:
            if not line.endswith(b"\n"):  # A child is still writing it.
                self._records.seek(-len(line), os.SEEK_CUR)
                break
            record = json.loads(line)
            if record["record"] == "finding":
                self._lines_by_site[record["site"]] = line
                sites.append(record["site"])
        return sites


def _render(lines: list[bytes], cuda_is_lost: bool) -> News:
    """JUnit is the format that has each finding's text apart, and tells failures from warnings."""
    levels = re.findall(r"fail.on\W+(\w+)", os.environ.get("CUDAGUARD_OPTIONS", "").lower())
    command = [str(COMMAND), "report", "--format=junit", "--exitcode=0", "-"]
    command[2:2] = [f"--fail-on={level}" for level in levels[-1:]]
    output = subprocess.run(command, input=b"".join(lines), stdout=subprocess.PIPE, check=True)
    cases = ElementTree.fromstring(output.stdout).iter("testcase")
    findings = [case for case in cases if case.get("classname") != "cudaguard.run"]
    failures, warnings = (
        "\n".join(text for case in findings if (text := case.findtext(tag)))
        for tag in ("failure", "system-out")
    )
    return News(failures, warnings, cuda_is_lost)
