# kind: out-of-bounds-write
# The grid is rounded up to whole blocks, and the guard is off by one.
import sys

import numpy as np
from numba import cuda

np.row_stack = np.vstack  # numba-cuda 0.30 still needs this name, which NumPy 2.5 dropped.


@cuda.jit
def ramp(out, last):
    i = cuda.grid(1)
    if i <= last:
        out[i] = i  # ACCESS


if __name__ == "__main__":
    out = cuda.device_array(1000, np.float32)
    ramp[4, 256](out, 999 if sys.argv[1:] == ["fixed"] else 1000)  # BUG
    assert (out.copy_to_host() == np.arange(1000)).all()
