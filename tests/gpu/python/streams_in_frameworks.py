"""Correct uses of several streams by frameworks. Runs the one named, and prints its result."""

import os
import sys
import tempfile


def train(wrap, batches):
    import torch

    torch.manual_seed(0)
    layers = [torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.LayerNorm(64)) for _ in "abc"]
    model = wrap(torch.nn.Sequential(*layers).cuda())
    optimizer = torch.optim.Adam(model.parameters())
    for batch in batches():
        optimizer.zero_grad()
        loss = (model(batch) - batch.flip(1)).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()


def distributed(wrap):
    import torch

    with tempfile.TemporaryDirectory() as folder:
        torch.distributed.init_process_group("nccl", f"file://{folder}/x", world_size=1, rank=0)
        loss = train(wrap, lambda: (torch.randn(32, 64, device="cuda") for _ in range(6)))
        torch.distributed.destroy_process_group()
    return loss


def ddp():
    import torch

    return distributed(torch.nn.parallel.DistributedDataParallel)


def fsdp():
    from torch.distributed.fsdp import fully_shard

    def shard(model):
        for layer in model:
            fully_shard(layer)
        return fully_shard(model)

    return distributed(shard)


def prefetching_loader():
    import torch

    def batches():
        side = torch.cuda.Stream()
        ready = None
        data = torch.randn(512, 64)
        for host in torch.utils.data.DataLoader(data, 32, num_workers=2, pin_memory=True):
            with torch.cuda.stream(side):
                upcoming = host.cuda(non_blocking=True).mul_(2)
            if ready is not None:
                yield ready
            torch.cuda.current_stream().wait_stream(side)
            upcoming.record_stream(torch.cuda.current_stream())
            ready = upcoming

    return train(lambda model: model, batches)


def generate():
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=500, hidden_size=128, intermediate_size=256, num_hidden_layers=2,
        num_attention_heads=4,
    )  # fmt: skip
    model = transformers.LlamaForCausalLM(config).cuda().bfloat16()
    prompt = torch.arange(3, 23, device="cuda").view(2, 10)
    return model.generate(prompt, max_new_tokens=12, do_sample=True, top_p=0.9).tolist()


def cupy_streams():
    import cupy

    data = cupy.arange(1 << 18, dtype=cupy.float32)
    cupy.cuda.Device().synchronize()
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(4)]
    for _ in range(3):
        for stream, part in zip(streams, cupy.split(data, 4), strict=True):
            with stream:
                part[:] = cupy.sort(cupy.sin(part) * 2)
    for stream in streams:
        cupy.cuda.get_current_stream().wait_event(stream.record())
    return float(data.max())


def jax_steps():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import jax.numpy as jnp

    def loss(weights, x):
        return jax.nn.softmax(jnp.tanh(x @ weights)).max(1).mean() + jnp.sort(x, 1)[:, 3].sum()

    step = jax.jit(lambda weights, x: weights - 0.1 * jax.grad(loss)(weights, x))
    weights = jax.random.normal(jax.random.key(0), (64, 64))
    for seed in range(5):
        weights = step(weights, jax.random.normal(jax.random.key(seed), (32, 64)))
    return f"{weights.sum():.3f}"


if __name__ == "__main__":
    print(globals()[sys.argv[1]]())
