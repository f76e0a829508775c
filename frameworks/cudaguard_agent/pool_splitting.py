"""For pools=split: has each framework ask the driver for every array. A user's setting wins."""

from __future__ import annotations

import os
from typing import Any

from .import_watch import Patch, replace
from .native import note_pool_setting, note_split_pool

_JAX_SETTING = "XLA_PYTHON_CLIENT_ALLOCATOR"


def _split_cupy(cupy: Any) -> None:
    if cupy.cuda.get_allocator() == cupy.get_default_memory_pool().malloc:
        cupy.cuda.set_allocator(None)
        note_split_pool(b"/cupy/cuda/memory.")
        note_pool_setting("turned CuPy's default memory pool off")


def _split_pycuda(driver: Any) -> None:
    replace(driver.DeviceMemoryPool, "allocate", lambda _pool, size: driver.mem_alloc(max(size, 1)))
    note_pool_setting("bypassed PyCUDA's DeviceMemoryPool")


def _split_numba(driver: Any) -> None:
    if "NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT" not in os.environ:
        driver.config.CUDA_DEALLOCS_COUNT = 0
        note_pool_setting("had Numba free each array at once")


def _split_jax(xla_client: Any) -> None:
    """Not the "platform" allocator, which maps whole pages and so hides each array's size."""
    make_client = xla_client.make_c_api_client

    def make_split_client(plugin: str, options: Any = None, *args: Any, **keywords: Any) -> Any:
        if plugin == "cuda" and _JAX_SETTING not in os.environ:
            os.environ[_JAX_SETTING] = "cuda_async"
            options = {**(options or {}), "allocator": "cuda_async"}
            note_pool_setting(f"set {_JAX_SETTING}=cuda_async for JAX")
        return make_client(plugin, options, *args, **keywords)

    replace(xla_client, "make_c_api_client", make_split_client)


PATCHES: dict[str, Patch] = {
    "cupy": _split_cupy,
    "pycuda._driver": _split_pycuda,
    "numba.cuda.cudadrv.driver": _split_numba,
    "jaxlib.xla_client": _split_jax,
}
