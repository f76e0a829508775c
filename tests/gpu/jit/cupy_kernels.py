"""Both kinds of CuPy kernel write one element too many, unless run with `fixed`."""

import sys

import cupy

SOURCE = """extern "C" __global__ void count_up(int* out, int last) {
  if (threadIdx.x <= last)
    atomicAdd(&out[threadIdx.x], threadIdx.x);
}
"""
last = 99 if "fixed" in sys.argv else 100
raw, elementwise = cupy.zeros(100, cupy.int32), cupy.zeros(100, cupy.int32)
cupy.RawKernel(SOURCE, "count_up")((1,), (128,), (raw, cupy.int32(last)))
cupy.ElementwiseKernel("", "raw int32 out", "out[i] = i", "iota")(elementwise, size=last + 1)
print(int((raw + elementwise).sum()))
