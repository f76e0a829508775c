"""Calls into the core library. They keep the GIL."""

from ctypes import PYFUNCTYPE, c_bool, c_char_p, c_size_t, c_uint64, c_void_p, py_object
from typing import Callable

from . import SERVICES

_services = (c_size_t * 9).from_address(SERVICES)
_keep_text, _add_block, _free_block, _route, _version, _setting, _source = _services[:7]
_split_pool, _follow_backward = _services[7:]
follow_backward_calls: Callable[[object], bool] = PYFUNCTYPE(c_bool, py_object)(_follow_backward)

route_cupy_hooks: Callable[[bytes, Callable[[], object]], bool]
route_cupy_hooks = PYFUNCTYPE(c_bool, c_char_p, py_object)(_route)


class Pool:
    """Holds its own references, as arrays are still freed after module globals are cleared."""

    def __init__(self, name: str) -> None:
        self.name: int = PYFUNCTYPE(c_void_p, c_char_p)(_keep_text)(name.encode())
        # Takes the address, the size, the bytes it takes up in the pool, and `name`.
        self.add: Callable[[int, int, int, int], bool]
        self.add = PYFUNCTYPE(c_bool, c_uint64, c_uint64, c_uint64, c_void_p)(_add_block)
        self.free: Callable[[int], None] = PYFUNCTYPE(None, c_uint64)(_free_block)


def note_unknown_version(name: str, error: Exception) -> None:
    """Has the summary say that the framework could not be followed."""
    text = str(error).encode(errors="replace")
    PYFUNCTYPE(None, c_char_p, c_char_p)(_version)(name.encode(), text)


def note_pool_setting(change: str) -> None:
    """Has the summary say what pools=split changed."""
    PYFUNCTYPE(None, c_char_p)(_setting)(change.encode(errors="replace"))


def note_split_pool(library: bytes) -> None:
    """Says that frees from the module with this in its path used to go to a pool."""
    PYFUNCTYPE(None, c_char_p)(_split_pool)(library)


def keep_kernel_source(name: str, text: bytes) -> None:
    """Lets reports quote the lines of a kernel that is compiled under this file name."""
    PYFUNCTYPE(None, c_char_p, c_char_p)(_source)(name.encode(), text)
