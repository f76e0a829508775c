"""A Triton kernel writes one element too many, unless run with `fixed`."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def store(out, index, last):
    tl.store(out + index, index, mask=index <= last)  # ACCESS


@triton.jit
def count_up(out, last):
    store(out, tl.arange(0, 128), last)


out = torch.zeros(100, dtype=torch.int32, device="cuda")
count_up[(1,)](out, 99 if "fixed" in sys.argv else 100)
print(out.sum().item())
