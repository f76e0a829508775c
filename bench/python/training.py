"""Training steps, which are made of PyTorch's, cuBLAS's and cuDNN's own kernels."""

import torch
import torchvision
from torch import nn
from workload import Workload


def _training(model: nn.Module, inputs: torch.Tensor, labels: torch.Tensor) -> Workload:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    last_loss = torch.zeros((), device="cuda")

    def step() -> None:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())
        loss.backward()
        optimizer.step()
        last_loss.copy_(loss.detach())

    return Workload(step, torch.cuda.synchronize, lambda: f"{last_loss.item():.2f}", 5)


def resnet18() -> Workload:
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = torchvision.models.resnet18()
        return _training(model, torch.randn(64, 3, 224, 224), torch.randint(1000, (64,)))


def transformer() -> Workload:
    torch.manual_seed(0)
    words, width = 8000, 512
    with torch.device("cuda"):
        layer = nn.TransformerEncoderLayer(width, nhead=8, batch_first=True)
        model = nn.Sequential(
            nn.Embedding(words, width), nn.TransformerEncoder(layer, 4), nn.Linear(width, words)
        )
        tokens = torch.randint(words, (16, 257))
    return _training(model, tokens[:, :-1], tokens[:, 1:])
