# kind: out-of-bounds-write
# The process's first array is shorter than the pool's block, and the kernel has no tail guard.
import sys
import threading

import cupy as cp

SOURCE = """
extern "C" __global__ void fill(float *out, int n) {
  if (threadIdx.x < n)
    out[threadIdx.x] = 1; // # ACCESS
}
"""


def fill(array, count):
    cp.RawKernel(SOURCE, "fill")((1,), (128,), (array, count))  # BUG
    assert array.get().all()


if __name__ == "__main__":
    count = 100 if sys.argv[1:] == ["fixed"] else 128
    worker = threading.Thread(target=fill, args=(cp.empty(100, cp.float32), count))
    worker.start()
    worker.join()
