"""Its presence puts this folder on the import path, so every suite can import harness."""

import pytest

pytest.register_assert_rewrite("harness")
