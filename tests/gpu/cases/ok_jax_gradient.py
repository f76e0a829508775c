# kind: none
# XLA carves its arrays out of one pool, and replays its kernels as graphs.
import os

import jax
import jax.numpy as jnp

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Other tests share the GPU.


@jax.jit
@jax.grad
def gradient(weights, x):
    return jnp.square(x @ weights).sum()


if __name__ == "__main__":
    for _ in range(3):
        got = gradient(jnp.ones((37, 5)), jnp.ones((29, 37)))
        assert got.device.platform == "gpu" and (got == 2 * 37 * 29).all()
