"""A loop of tiny PyCUDA launches, which is all host time."""

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
from pycuda import driver, gpuarray
from pycuda.compiler import SourceModule
from workload import Workload

SOURCE = """
__global__ void accumulate(const float* step, float* total, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) total[i] += step[i];
}
"""


def pycuda_launches() -> Workload:
    n = 1000
    accumulate = SourceModule(SOURCE).get_function("accumulate")
    step, total = (gpuarray.to_gpu(np.arange(n, dtype=np.float32)) for _ in range(2))
    return Workload(
        lambda: accumulate(step, total, np.int32(n), block=(256, 1, 1), grid=(4, 1)),
        driver.Context.synchronize,
        lambda: str(total.get().sum()),
        2000,
    )
