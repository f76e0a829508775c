"""Its presence puts this folder on the import path, so every suite can import harness."""

import signal

import pytest

pytest.register_assert_rewrite("harness")
pytest.register_assert_rewrite("launcher_harness")

# A shell's background job ignores this, and so would every program that we start.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
