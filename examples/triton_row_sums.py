"""A Triton kernel sums each row of a matrix, in a tile that is wider than the row.

With --bug, the mask is off by one. Each row takes a value from the next, and the last row reads
past the tensor into PyTorch's cache, where nothing faults.
"""

import sys

import torch
import triton
import triton.language as tl

ROWS, COLUMNS = 7, 100


@triton.jit  # type: ignore[untyped-decorator]
def row_sums(
    matrix: tl.tensor, sums: tl.tensor, columns: int, last: int, TILE: tl.constexpr
) -> None:
    row, column = tl.program_id(0), tl.arange(0, TILE)
    values = tl.load(matrix + row * columns + column, mask=column <= last, other=0.0)  # ACCESS
    tl.store(sums + row, tl.sum(values))


def main() -> int:
    bug = "--bug" in sys.argv
    matrix = torch.ones(ROWS, COLUMNS, device="cuda")
    sums = torch.empty(ROWS, device="cuda")
    row_sums[(ROWS,)](matrix, sums, COLUMNS, COLUMNS if bug else COLUMNS - 1, TILE=128)  # BUG
    right = bool((sums == COLUMNS).all())
    print("the result is", "right" if right else "wrong")
    return 0 if right or bug else 1


if __name__ == "__main__":
    sys.exit(main())
