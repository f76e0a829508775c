"""`pytest --cudaguard`: a finding fails the test that caused it. Without the flag, does nothing."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import LIBRARY
from .findings import FindingWatch, loaded_library


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("cudaguard").addoption(
        "--cudaguard", action="store_true", help="fail tests that misuse GPU memory"
    )


# A wrapper, to run before pytest redirects the standard streams and imports conftest files.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    if early_config.known_args_namespace.cudaguard:
        if loaded_library(LIBRARY.name) is None:
            _restart_with_preload(early_config)
        watch = FindingWatch()
        early_config.add_cleanup(watch.close)
        early_config.pluginmanager.register(Judge(watch))
    yield


def _restart_with_preload(config: pytest.Config) -> None:
    preload = os.environ.get("LD_PRELOAD", "")
    # LD_PRELOAD cannot hold a space, but the search path can.
    by_name = " " in str(LIBRARY)
    library = LIBRARY.name if by_name else str(LIBRARY)
    if library in preload.split():
        raise pytest.UsageError(f"--cudaguard: the loader could not preload {LIBRARY}")
    if list(config.invocation_params.args) != sys.argv[1:]:
        raise pytest.UsageError(
            "--cudaguard cannot restart a program that calls pytest.main(); run that program with"
            " `python -m cudaguard`"
        )
    os.environ["LD_PRELOAD"] = f"{preload} {library}".strip()
    if by_name:
        folders = (str(LIBRARY.parent), os.environ.get("LD_LIBRARY_PATH"))
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    sys.stdout.flush()
    os.execv(sys.executable, Path("/proc/self/cmdline").read_bytes().split(b"\0")[:-1])


class Judge:
    """Each pytest-xdist worker has its own."""

    def __init__(self, watch: FindingWatch) -> None:
        self._watch = watch

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        self._amend((yield).get_result(), collector.session)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._amend((yield).get_result(), item.session)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, Any, None]:
        self._watch.take_over_printing(True)
        yield
        self._watch.take_over_printing(False)

    def _amend(
        self, report: pytest.TestReport | pytest.CollectReport, session: pytest.Session
    ) -> None:
        news = self._watch.check()
        if news is None:
            return
        if news.warnings:
            report.sections.append(("cudaguard warnings", news.warnings))
        if news.failures and report.failed:
            report.sections.append(("cudaguard", news.failures))
        elif news.failures:
            report.outcome, report.longrepr = "failed", news.failures
            vars(report).pop("wasxfail", None)
        if news.cuda_is_lost:
            session.shouldstop = f"a GPU fault in {report.nodeid} ended this process's use of CUDA"
