# kind: none
# torch.compile trains with Triton kernels of its own, in CUDA graphs whose pool it rewinds.
import torch
from torch import nn


def main():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(37, 53), nn.GELU(), nn.LayerNorm(53), nn.Linear(53, 5)).cuda()
    compiled = torch.compile(model, mode="reduce-overhead")
    for _ in range(4):
        x = torch.randn(29, 37, device="cuda")
        model.zero_grad()
        got = compiled(x)
        torch.testing.assert_close(got, model(x), atol=1e-3, rtol=0)
        got.square().sum().backward()
    assert torch.cuda.memory_allocated() > 0


if __name__ == "__main__":
    main()
