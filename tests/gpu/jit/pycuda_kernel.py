"""A SourceModule writes one element too many, unless run with `fixed`."""

import sys

import numpy
import pycuda.autoprimaryctx  # noqa: F401
from pycuda import compiler, gpuarray

SOURCE = """__global__ void count_up(int* out, int last) {
  if (threadIdx.x <= last)
    atomicAdd(&out[threadIdx.x], threadIdx.x);
}
"""
out = gpuarray.zeros(100, numpy.int32)
count_up = compiler.SourceModule(SOURCE).get_function("count_up")
count_up(out, numpy.int32(99 if "fixed" in sys.argv else 100), block=(128, 1, 1))
print((out * 2).get().sum())
