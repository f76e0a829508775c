# kind: out-of-bounds-write
# The descriptor claims 128 rows of a tensor that has 64, so TMA stores fill the next tensor.
import sys

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def fill(descriptor, BLOCK: tl.constexpr):
    descriptor.store([tl.program_id(0) * BLOCK, 0], tl.full((BLOCK, BLOCK), 1.0, tl.float32))


def run(fixed):
    out = torch.zeros(64, 32).cuda()
    neighbour = torch.zeros(64, 32).cuda()
    descriptor = TensorDescriptor(out, [64 if fixed else 128, 32], [32, 1], [32, 32])
    fill[(4,)](descriptor, BLOCK=32)  # BUG
    return not neighbour.cpu().any()


if __name__ == "__main__":
    fixed = sys.argv[1:] == ["fixed"]
    ok = run(fixed)
    print("results are", "right" if ok else "WRONG")
    sys.exit(1 if fixed and not ok else 0)
