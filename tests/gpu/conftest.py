"""Skips this folder's tests where there is no GPU."""

import pytest

from gpu_harness import driver


def pytest_configure(config):
    config.addinivalue_line("markers", "exclusive: needs the whole GPU to itself")


def pytest_runtest_setup(item):
    if driver() is None:
        pytest.skip("no GPU")
