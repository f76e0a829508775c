"""The GPU time of PyTorch's own kernels: single operators, and two training steps."""

import json
import resource
import time
from collections.abc import Callable

import torch
import torch.nn.functional as functional
from training import resnet18, transformer


def gpu_seconds(step: Callable[[], object]) -> float:
    step()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        start = time.monotonic()
        for _ in range(5):
            step()
        torch.cuda.synchronize()
        elapsed = time.monotonic() - start
    # compute-sanitizer keeps the profiler out, but its kernels take nearly all of the time.
    return (float(sum(event.device_time for event in profile.events())) / 1e6 or elapsed) / 5


def operators() -> dict[str, Callable[[], torch.Tensor]]:
    torch.manual_seed(0)
    x, y = torch.randn(2, 4096, 4096, device="cuda")
    images = torch.randn(64, 64, 56, 56, device="cuda")
    index = torch.randint(4096, (4096, 4096), device="cuda")
    rows = index[0].contiguous()
    heads = torch.randn(8, 16, 1024, 64, device="cuda", dtype=torch.half)
    return {
        "add": lambda: x + y,
        "add, broadcast": lambda: x + y[0],
        "gelu": lambda: functional.gelu(x),
        "cast": lambda: x.half(),
        "transpose": lambda: x.t().contiguous(),
        "sum": lambda: x.sum(),
        "sum of columns": lambda: x.sum(0),
        "argmax": lambda: x.argmax(1),
        "cumsum": lambda: x.cumsum(1),
        "softmax": lambda: x.softmax(1),
        "layer norm": lambda: functional.layer_norm(x, [4096]),
        "batch norm": lambda: functional.batch_norm(images, None, None, training=True),
        "max pool": lambda: functional.max_pool2d(images, 3, 2),
        "index": lambda: x[rows],
        "gather": lambda: x.gather(1, index),
        "embedding": lambda: functional.embedding(rows, x),
        "cat": lambda: torch.cat([x, y], 1),
        "sort": lambda: x.sort(1).values,
        "attention": lambda: functional.scaled_dot_product_attention(heads, heads, heads),
    }


def report(name: str, value: float, result: object = "", unit: str = "s") -> None:
    print(
        json.dumps({"name": name, "value": value, "unit": unit, "result": str(result)}), flush=True
    )


def main() -> None:
    steps = {}
    for make in resnet18, transformer:
        start = time.monotonic()
        steps[make.__name__] = step = make().step
        step()
        torch.cuda.synchronize()
        report(f"{make.__name__}, first step", time.monotonic() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    report("host memory after both", peak, unit="bytes")
    for name, step in steps.items():
        report(f"{name}, GPU time", gpu_seconds(step))
    for name, operator in operators().items():
        report(name, gpu_seconds(operator), operator().double().sum().item())


if __name__ == "__main__":
    main()
