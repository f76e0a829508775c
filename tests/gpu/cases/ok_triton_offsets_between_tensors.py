# kind: none
# may report: out-of-bounds-read out-of-bounds-write
# Several tensors are addressed as one base pointer plus a table of distances from it.
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def add_one(base, distances, BLOCK: tl.constexpr):
    pointers = base + tl.load(distances + tl.program_id(0)) + tl.arange(0, BLOCK)
    tl.store(pointers, tl.load(pointers) + 1)


def run():
    tensors = [torch.zeros(256, device="cuda") for _ in range(8)]
    distances = torch.tensor(
        [(t.data_ptr() - tensors[0].data_ptr()) // 4 for t in tensors], device="cuda"
    )
    add_one[(8,)](tensors[0], distances, BLOCK=256)
    sums = [t.sum().item() for t in tensors]
    print(sums)
    return sums == [256] * 8


if __name__ == "__main__":
    ok = run()
    print("results are", "right" if ok else "WRONG")
    sys.exit(0 if ok else 1)
