# kind: none
# Tensors cross streams without record_stream, kept safe by waits; two streams also fill halves of
# one tensor.
import sys

import torch


def main():
    n = 4096
    main_stream, side = torch.cuda.current_stream(), torch.cuda.Stream()
    batches = [torch.full((n,), float(i)).pin_memory() for i in range(6)]
    total = torch.zeros(n, device="cuda")
    for batch in batches:
        side.wait_stream(main_stream)  # the block freed last round is no longer read after this
        with torch.cuda.stream(side):
            on_gpu = batch.to("cuda", non_blocking=True)
        main_stream.wait_stream(side)
        total += on_gpu
        del on_gpu

    both = torch.empty(2, n, device="cuda")
    side.wait_stream(main_stream)
    with torch.cuda.stream(side):
        torch.mul(total, 2, out=both[0])
    torch.mul(total, 3, out=both[1])
    main_stream.wait_stream(side)
    if not torch.equal(both.cpu(), torch.tensor([[30.0], [45.0]]).expand(2, n)):
        sys.exit("wrong sums")
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()
