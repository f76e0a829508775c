# kind: out-of-bounds-write|out-of-bounds-read
# A wrapper overstates a buffer's length, so add_ writes into the next tensor.
import sys
import types

import torch


def run(fixed):
    buffer = torch.zeros(1000, device="cuda")
    neighbour = torch.zeros(1000, device="cuda")

    interface = {
        "shape": (1000 if fixed else 1200,),
        "typestr": "<f4",
        "data": (buffer.data_ptr(), False),
        "version": 2,
    }
    wrapper = types.SimpleNamespace(__cuda_array_interface__=interface)
    torch.as_tensor(wrapper, device="cuda").add_(1)  # BUG
    return not neighbour.cpu().any()


if __name__ == "__main__":
    fixed = sys.argv[1:] == ["fixed"]
    ok = run(fixed)
    print("results are", "right" if ok else "WRONG")
    sys.exit(1 if fixed and not ok else 0)
