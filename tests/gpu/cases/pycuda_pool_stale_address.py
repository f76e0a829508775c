# kind: use-after-free
# A kernel is given the address of an array that has gone back to its DeviceMemoryPool.
import sys

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
from pycuda import gpuarray
from pycuda.compiler import SourceModule
from pycuda.tools import DeviceMemoryPool

SOURCE = """
__global__ void copy(const float *in, float *out) {
  out[threadIdx.x] = in[threadIdx.x]; // # ACCESS
}
"""


def run(fixed):
    pool = DeviceMemoryPool()
    copy = SourceModule(SOURCE).get_function("copy")
    out = gpuarray.empty(101, np.float32, pool.allocate)
    source = gpuarray.to_gpu(np.ones(101, np.float32), pool.allocate)
    address = np.uintp(source.ptr)
    if not fixed:
        del source
    copy(address, out, block=(101, 1, 1))  # BUG
    assert not fixed or (out.get().all() and pool.active_blocks == 2)


if __name__ == "__main__":
    run(sys.argv[1:] == ["fixed"])
