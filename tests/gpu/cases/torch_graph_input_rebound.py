# kind: use-after-free
# A graph's input is rebound instead of copied into, so the replay reads whichever tensor took its
# block.
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def copy(src, dst, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(src + offsets, mask=offsets < n)  # ACCESS
    tl.store(dst + offsets, values, mask=offsets < n)


def run(fixed):
    x = torch.ones(4096, device="cuda")
    out = torch.zeros(4096, device="cuda")
    copy[(4,)](x, out, 4096, BLOCK=1024)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        copy[(4,)](x, out, 4096, BLOCK=1024)
    if fixed:
        x.fill_(2.0)
    else:
        x = torch.full((4096,), 2.0, device="cuda")
    _unrelated = torch.full((4096,), 9.0, device="cuda")
    graph.replay()  # BUG
    return bool((out.cpu() == 2).all())


if __name__ == "__main__":
    fixed = sys.argv[1:] == ["fixed"]
    ok = run(fixed)
    print("results are", "right" if ok else "WRONG")
    sys.exit(1 if fixed and not ok else 0)
