"""torch.compile's kernels, which are correct."""

import torch

values = torch.linspace(-3, 3, 1003 * 7, device="cuda").reshape(7, -1)
print(torch.compile(lambda x: (x.sin() * x + 1).softmax(1))(values).cpu().numpy().tobytes().hex())
