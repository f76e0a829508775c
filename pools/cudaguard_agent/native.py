"""Calls into the core library. They keep the GIL."""

from collections.abc import Callable
from ctypes import PYFUNCTYPE, c_bool, c_char_p, c_uint64, c_void_p, py_object

from . import SERVICES

_add_block, _free_block, _route_cupy_hooks, _note = (c_void_p * 4).from_address(SERVICES)

# Address, size, bytes taken from the pool, and the pool's name, which must never be released.
add_block: Callable[[int, int, int, bytes], bool]
add_block = PYFUNCTYPE(c_bool, c_uint64, c_uint64, c_uint64, c_char_p)(_add_block)

free_block: Callable[[int], None]
free_block = PYFUNCTYPE(None, c_uint64)(_free_block)

route_cupy_hooks: Callable[[bytes, Callable[[], object]], bool]
route_cupy_hooks = PYFUNCTYPE(c_bool, c_char_p, py_object)(_route_cupy_hooks)


def note(reason: str, text: str) -> None:
    """Adds a line to the summary."""
    PYFUNCTYPE(None, c_char_p, c_char_p)(_note)(reason.encode(), text.encode(errors="replace"))
