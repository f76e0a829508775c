"""PyTorch's own samples of its operators give their native results, and no report."""

import importlib.util
import subprocess
import sys

import pytest

import harness
from gpu_harness import HERE

SHARDS = 4


@pytest.mark.parametrize("shard", range(SHARDS))
def test_operator_samples(shard):
    if not all(map(importlib.util.find_spec, ["torch", "expecttest"])):
        pytest.skip("needs torch and expecttest")
    command = [sys.executable, HERE / "python" / "operator_samples.py", str(shard), str(SHARDS)]

    def native():
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
        return set(done.stdout.splitlines())

    checked = harness.run(command, timeout=300)
    checked.assert_clean()
    assert checked.coverage["launches_exact"] > 1000
    first = native()
    different = first - set(checked.stdout.splitlines())
    # Sums made with atomics differ between two native runs too.
    if different:
        different &= native()
    assert len(first) > 100
    assert sorted(different) == []
