# kind: use-after-free
# A tensor is dropped while a side stream has yet to read it, and its block is handed out again.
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
    side = torch.cuda.Stream()
    out = torch.zeros(4096, device="cuda")
    batch = torch.ones(4096, device="cuda")
    copy[(4,)](out, out, 4096, BLOCK=1024)
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(400_000_000)
        copy[(4,)](batch, out, 4096, BLOCK=1024)  # BUG
    if fixed:
        batch.record_stream(side)
    del batch
    _next_batch = torch.full((4096,), 9.0, device="cuda")
    torch.cuda.synchronize()
    return bool((out.cpu() == 1).all())


if __name__ == "__main__":
    fixed = sys.argv[1:] == ["fixed"]
    ok = run(fixed)
    print("results are", "right" if ok else "WRONG")
    sys.exit(1 if fixed and not ok else 0)
