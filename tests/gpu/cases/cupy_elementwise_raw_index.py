# kind: out-of-bounds-read
# An elementwise kernel indexes a raw argument one too far, in a pool that a worker thread made.
import sys
from concurrent.futures import ThreadPoolExecutor

import cupy as cp

difference = cp.ElementwiseKernel("raw T x", "T y", "y = x[i + 1] - x[i]", "difference")


def run(count):
    with cp.cuda.using_allocator(cp.cuda.MemoryPool().malloc):
        samples = cp.arange(100, dtype=cp.float32)
        steps = cp.empty(count, cp.float32)
        difference(samples, steps)  # BUG
        return steps.get()


if __name__ == "__main__":
    with ThreadPoolExecutor() as workers:
        steps = workers.submit(run, 99 if sys.argv[1:] == ["fixed"] else 100).result()
    assert (steps[:99] == 1).all()
