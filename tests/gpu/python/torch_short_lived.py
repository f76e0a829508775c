"""Correct: frees tensors that another stream has yet to read, faster than they can be unmapped."""

import torch

side = torch.cuda.Stream()
total = torch.zeros((), dtype=torch.int64, device="cuda")
side.wait_stream(torch.cuda.current_stream())
expected = 0
for step in range(1500):
    size = 300_000 * (1 + step % 7)
    values = torch.full((size,), step, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(300_000)
        total += values.sum()
    values.record_stream(side)
    del values
    torch.full((size,), -1, device="cuda")
    expected += size * step
torch.cuda.synchronize()
assert total.item() == expected
