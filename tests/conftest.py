"""Its presence puts this folder on the import path, so every suite can import harness."""

import pytest

pytest.register_assert_rewrite("harness")
pytest.register_assert_rewrite("launcher_harness")


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
