# kind: out-of-bounds-write
# A Triton kernel overruns a pinned tensor, whose block the host allocator rounded up to a power of
# two.
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def copy(src, dst, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(src + offsets, mask=offsets < n)
    tl.store(dst + offsets, values, mask=offsets < n)  # ACCESS


def run(fixed):
    out = torch.zeros(600).pin_memory()
    copy[(1,)](torch.ones(1024).cuda(), out, 600 if fixed else 1000, BLOCK=1024)  # BUG
    torch.cuda.synchronize()
    return bool((out == 1).all())


if __name__ == "__main__":
    fixed = sys.argv[1:] == ["fixed"]
    ok = run(fixed)
    print("results are", "right" if ok else "WRONG")
    sys.exit(1 if fixed and not ok else 0)
