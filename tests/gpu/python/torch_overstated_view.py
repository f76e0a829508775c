"""PyTorch's own kernel is given a view that claims to be far longer than the tensor behind it."""

import torch

small = torch.zeros(1024, device="cuda")  # TENSOR


class Overstated:
    def __init__(self):
        self.__cuda_array_interface__ = small.__cuda_array_interface__ | {"shape": (1 << 20,)}


view = torch.as_tensor(Overstated(), device="cuda")
torch.cuda.synchronize()
view.add_(1)  # BUG
torch.cuda.synchronize()
