"""Standardises samples and scores them: CuPy's generated kernels, pool temporaries and a GEMM."""

import cupy as cp
from workload import Workload


def cupy_pipeline() -> Workload:
    random = cp.random.RandomState(0)
    samples = random.standard_normal((20000, 500), dtype=cp.float32)
    weights = random.standard_normal((500, 100), dtype=cp.float32)
    total = cp.zeros((), cp.float32)

    def step() -> None:
        standard = (samples - samples.mean(axis=0)) / (samples.std(axis=0) + 1e-6)
        scores = cp.tanh(standard @ weights / 20)
        odds = cp.exp(scores - scores.max(axis=1, keepdims=True))
        total[...] = cp.sort((odds / odds.sum(axis=1, keepdims=True)).max(axis=1))[-100:].sum()

    return Workload(step, cp.cuda.Device().synchronize, lambda: f"{total.item():.3f}", 20)
