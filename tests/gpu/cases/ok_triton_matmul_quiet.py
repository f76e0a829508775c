# kind: none
# A block-pointer matmul. The assembler has remarks on it, which the program must not print.
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    A = tl.make_block_ptr(a, (M, K), (K, 1), (row, 0), (BM, BK), (1, 0))
    B = tl.make_block_ptr(b, (K, N), (N, 1), (0, column), (BK, BN), (1, 0))
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        left = tl.load(A, boundary_check=(0, 1), padding_option="zero")
        right = tl.load(B, boundary_check=(0, 1), padding_option="zero")
        total = tl.dot(left, right, total)
        A, B = tl.advance(A, (0, BK)), tl.advance(B, (BK, 0))
    tl.store(
        tl.make_block_ptr(c, (M, N), (N, 1), (row, column), (BM, BN), (1, 0)),
        total,
        boundary_check=(0, 1),
    )


def run():
    n = 4096
    a = torch.ones(n, n, device="cuda", dtype=torch.half)
    c = torch.zeros(n, n, device="cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(20):
            matmul[(n // 128, n // 128)](a, a, c, n, n, n, 128, 128, 64, num_stages=4, num_warps=8)
        torch.cuda.synchronize()
    print(
        "fastest launch:",
        round(min(e.device_time for e in profile.events() if e.name == "matmul")),
        "us",
    )
    return bool((c == n).all())


if __name__ == "__main__":
    sys.exit(0 if run() else 1)
