"""A Numba device function writes one element too many, unless run with `fixed`."""

import sys

import numpy
from numba import cuda

numpy.row_stack = numpy.vstack  # NumPy 2.5 dropped it, and numba-cuda 0.30 still asks for it.


@cuda.jit(device=True)
def store(out, index):
    out[index] = index  # ACCESS


@cuda.jit(cache=True)
def count_up(out, last):
    if cuda.threadIdx.x <= last:
        store(out, cuda.threadIdx.x)


out = numpy.zeros(100, numpy.int32)
count_up[1, 128](out, 99 if "fixed" in sys.argv else 100)
print(out.sum())
