"""Python frameworks under the pool modes and allocator back ends. cases/ covers the defaults."""

import importlib.util
import subprocess
import sys

import pytest

import harness
from gpu_harness import HERE

EXAMPLES = {
    "sliced_sgemm.py": ("pycuda", "out-of-bounds-read"),
    "torch_stale_pointer.py": ("torch", "use-after-free"),
    "triton_row_sums.py": ("triton", "out-of-bounds-read"),
}


def run(framework, *arguments, options="", env=None):
    if importlib.util.find_spec(framework) is None:
        pytest.skip(f"{framework} is not installed")
    return harness.run([sys.executable, *arguments], options, env)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_is_silent(name):
    run(EXAMPLES[name][0], harness.REPOSITORY / "examples" / name).assert_clean()


@pytest.mark.parametrize("name", EXAMPLES)
def test_planted_bug_is_caught(name):
    framework, kind = EXAMPLES[name]
    source = harness.REPOSITORY / "examples" / name
    finding = run(framework, source, "--bug").only(kind)
    assert harness.passes_through(finding["stack"], source, "BUG")
    if "# ACCESS" in source.read_text():
        assert harness.is_at(finding["kernel"], source, "ACCESS")


@pytest.mark.parametrize("setting", ["expandable_segments:True", "backend:cudaMallocAsync"])
def test_torch_allocator_setting(setting):
    env = {"PYTORCH_CUDA_ALLOC_CONF": setting}
    run("torch", HERE / "cases" / "ok_torch_graphs_and_profiler.py", env=env).assert_clean()
    result = run("triton", HERE / "cases" / "triton_missing_store_mask.py", env=env)
    assert result.only("out-of-bounds-write")["allocation"]["size"] == 4400


def test_split_lets_a_guard_catch_torchs_own_kernel():
    source = HERE / "python" / "torch_overstated_view.py"
    result = run("torch", source, options="pools=split:machine_code=off")
    finding = result.findings[0]
    assert "elementwise_kernel" in finding["kernel"]["name"], result.stderr
    assert harness.passes_through(finding["stack"], source, "BUG")
    assert any(harness.passes_through(a["stack"], source, "TENSOR") for a in finding["arguments"])
    assert "pool-setting" in result.reasons


def test_split_reuses_no_memory_that_is_still_in_use():
    result = run("torch", HERE / "python" / "torch_short_lived.py", options="pools=split")
    result.assert_clean()
    assert "freed-but-mapped" in result.reasons


@pytest.mark.parametrize(
    ("framework", "case"),
    [
        ("torch", "ok_torch_training.py"),
        ("cupy", "cupy_rawkernel_pool_overflow.py"),
        ("numba", "numba_off_by_one.py"),
        ("pycuda", "pycuda_float32_as_float64.py"),
        ("jax", "ok_jax_gradient.py"),
    ],
)
def test_split_disturbs_no_correct_program(framework, case):
    result = run(framework, HERE / "cases" / case, "fixed", options="pools=split")
    result.assert_clean()
    assert "pool-setting" in result.reasons and "pool-jax" not in result.reasons


def test_jax_pool_is_counted_as_a_gap():
    assert "pool-jax" in run("jax", HERE / "cases" / "ok_jax_gradient.py").reasons


@pytest.mark.parametrize(
    ("framework", "use"),
    [
        ("torch", "ddp"),
        ("torch", "fsdp"),
        ("torch", "prefetching_loader"),
        ("transformers", "generate"),
        ("cupy", "cupy_streams"),
        ("jax", "jax_steps"),
    ],
)
def test_streams_of_a_framework_give_native_results_in_few_lines(framework, use):
    arguments = [HERE / "python" / "streams_in_frameworks.py", use]
    result = run(framework, *arguments)
    result.assert_clean()
    assert result.stdout == subprocess.check_output([sys.executable, *arguments], text=True)
    assert result.stderr.count("cudaguard:") <= 3, result.stderr
