"""For pools=split: has each framework ask the driver for every array. A user's setting wins."""

from __future__ import annotations

import os
from typing import Any

from .import_watch import Patch
from .native import note


def _announce(change: str) -> None:
    note("pool-setting", f"pools=split {change}")


def _split_cupy(cupy: Any) -> None:
    if cupy.cuda.get_allocator() == cupy.get_default_memory_pool().malloc:
        cupy.cuda.set_allocator(None)
        _announce("turned CuPy's default memory pool off")


def _split_pycuda(driver: Any) -> None:
    driver.DeviceMemoryPool.allocate = lambda _pool, size: driver.mem_alloc(max(size, 1))
    _announce("bypassed PyCUDA's DeviceMemoryPool")


def _split_numba(driver: Any) -> None:
    if "NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT" not in os.environ:
        driver.config.CUDA_DEALLOCS_COUNT = 0
        _announce("had Numba free each array at once")


def _split_jax(_jax: Any) -> None:
    if "XLA_PYTHON_CLIENT_ALLOCATOR" not in os.environ:
        os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "platform"
        _announce("set XLA_PYTHON_CLIENT_ALLOCATOR=platform for JAX")


PATCHES: dict[str, Patch] = {
    "cupy": _split_cupy,
    "pycuda._driver": _split_pycuda,
    "numba.cuda.cudadrv.driver": _split_numba,
    "jaxlib": _split_jax,
}
