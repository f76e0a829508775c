"""A product whose kernel uses wgmma, and so is patched. Its maps are made on the device.

The argument is how many rows the first map has beyond its tensor.
"""

import sys

import torch
import triton
import triton.language as tl

SIDE, TILE = 1024, 128


@triton.jit
def product(a, b, c, rows, side, TILE: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [rows, side], [side, 1], [TILE, 64])
    right = tl.make_tensor_descriptor(b, [side, side], [side, 1], [64, TILE])
    out = tl.make_tensor_descriptor(c, [side, side], [side, 1], [TILE, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, side, 64):
        total = tl.dot(left.load([row, k]), right.load([k, column]), total)
    out.store([row, column], total.to(tl.float16))


triton.set_allocator(lambda size, *_: torch.empty(size, device="cuda", dtype=torch.int8))
a = torch.ones(SIDE - 8, SIDE, device="cuda", dtype=torch.half)
b = torch.ones(SIDE, SIDE, device="cuda", dtype=torch.half)
c = torch.zeros_like(b)
product[(SIDE // TILE, SIDE // TILE)](a, b, c, len(a) + int(sys.argv[1]), SIDE, TILE)  # BUG
sys.exit(0 if (c[: len(a)] == SIDE).all() else 1)
