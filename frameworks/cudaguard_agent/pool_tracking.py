"""Reports the arrays in each framework's pool to the core library. The pools work as before."""

from __future__ import annotations

import os
import sys
from typing import Any

from .import_watch import Patch, replace
from .native import Pool, route_cupy_hooks


def _track_cupy(memory: Any) -> None:
    pool = Pool("CuPy's memory pool")
    hooks = sys.modules["cupy.cuda.memory_hook"]
    has_hooks, get_hooks = hooks._has_memory_hooks, hooks.get_memory_hooks

    class Tracker(hooks.MemoryHook):  # type: ignore[name-defined,misc]
        def malloc_postprocess(self, size: int, mem_size: int, mem_ptr: int, **_: int) -> None:
            pool.add(mem_ptr, size, mem_size, pool.name)

        def free_preprocess(self, mem_ptr: int, **_: int) -> None:
            pool.free(mem_ptr)

    ours = {"cudaguard": Tracker()}

    def hooks_of_this_thread() -> dict[str, Any]:
        return {**ours, **get_hooks()} if has_hooks() else ours

    if not route_cupy_hooks(os.fsencode(memory.__file__), hooks_of_this_thread):
        raise LookupError("no symbols for its memory hooks")


def _track_pycuda(driver: Any) -> None:
    pool = Pool("PyCUDA's DeviceMemoryPool")
    allocate, free = driver.DeviceMemoryPool.allocate, driver.PooledDeviceAllocation.free

    def tracked_allocate(self: Any, size: int) -> Any:
        block = allocate(self, size)
        # Each block is an allocation of its own, rounded up by less than its size.
        pool.add(int(block), size, 2 * size, pool.name)
        block._cudaguard_live = True
        return block

    def retire(block: Any) -> None:
        if block.__dict__.pop("_cudaguard_live", False):
            pool.free(int(block))

    def tracked_free(block: Any) -> None:
        retire(block)
        free(block)

    replace(driver.DeviceMemoryPool, "allocate", tracked_allocate)
    replace(driver.PooledDeviceAllocation, "free", tracked_free)
    driver.PooledDeviceAllocation.__del__ = retire


def _track_numba(driver: Any) -> None:
    """Numba has no pool, but it puts frees off. An array is dead from when its free is queued."""
    pool = Pool("Numba's allocator")
    make_finalizer = driver._alloc_finalizer

    def make_tracked_finalizer(manager: Any, pointer: Any, key: Any, size: int) -> Any:
        finalize = make_finalizer(manager, pointer, key, size)
        address = int(getattr(pointer, "value", pointer))
        pool.add(address, size, size, pool.name)

        def tracked_finalize() -> None:
            pool.free(address)
            finalize()

        return tracked_finalize

    replace(driver, "_alloc_finalizer", make_tracked_finalizer)


PATCHES: dict[str, Patch] = {
    "cupy.cuda.memory": _track_cupy,
    "pycuda._driver": _track_pycuda,
    "numba.cuda.cudadrv.driver": _track_numba,
}
