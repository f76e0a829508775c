"""A tiled half-precision matrix product and a row-wise softmax, in Triton."""

import torch
import triton
import triton.language as tl
from workload import Workload


@triton.jit  # type: ignore[untyped-decorator]
def _matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, size: int, TILE: tl.constexpr, DEPTH: tl.constexpr
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    depths = tl.arange(0, DEPTH)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, size, DEPTH):
        left = tl.load(a + rows * size + (start + depths)[None, :])
        right = tl.load(b + (start + depths)[:, None] * size + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows * size + columns, total.to(tl.float16))


@triton.jit  # type: ignore[untyped-decorator]
def _softmax(scores: tl.tensor, odds: tl.tensor, width: int, TILE: tl.constexpr) -> None:
    columns = tl.arange(0, TILE)
    row = tl.program_id(0) * width + columns
    values = tl.load(scores + row, mask=columns < width, other=-float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(odds + row, powers / tl.sum(powers), mask=columns < width)


def _checksum(tensor: torch.Tensor) -> str:
    return f"{tensor.double().square().sum().item():.9g}"


def triton_matmul() -> Workload:
    torch.manual_seed(0)
    size, tile = 4096, 128
    a, b, c = (torch.randn(size, size, dtype=torch.float16, device="cuda") for _ in range(3))
    launch = _matmul[(size // tile, size // tile)]
    return Workload(
        lambda: launch(a, b, c, size, TILE=tile, DEPTH=64, num_warps=8),
        torch.cuda.synchronize,
        lambda: _checksum(c),
        50,
    )


def triton_softmax() -> Workload:
    torch.manual_seed(0)
    rows, width = 16384, 2000
    scores, odds = (torch.randn(rows, width, device="cuda") for _ in range(2))
    return Workload(
        lambda: _softmax[(rows,)](scores, odds, width, TILE=2048),
        torch.cuda.synchronize,
        lambda: _checksum(odds),
        100,
    )
