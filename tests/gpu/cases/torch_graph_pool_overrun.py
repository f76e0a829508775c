# kind: out-of-bounds-write
# A Triton kernel overruns a tensor that was allocated during capture, as all are under reduce-
# overhead.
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
    x = torch.ones(4096, device="cuda")
    copy[(4,)](x, x, 4096, BLOCK=1024)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = torch.empty(1024, device="cuda")
        neighbour = torch.zeros(4096, device="cuda")
        copy[(4,)](x, out, 1024 if fixed else 4096, BLOCK=1024)
    graph.replay()  # BUG
    return not neighbour.cpu().any()


if __name__ == "__main__":
    fixed = sys.argv[1:] == ["fixed"]
    ok = run(fixed)
    print("results are", "right" if ok else "WRONG")
    sys.exit(1 if fixed and not ok else 0)
