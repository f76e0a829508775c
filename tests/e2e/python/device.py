"""The CUDA driver through ctypes, for the Python programs of these tests."""

import ctypes

driver = ctypes.CDLL("libcuda.so.1")


def start():
    context = ctypes.c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0


def allocate(size):
    address = ctypes.c_uint64()
    assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0  # ALLOCATE
    return address.value


def clear(address, size):
    return driver.cuMemsetD8_v2(ctypes.c_uint64(address), 0, ctypes.c_size_t(size))  # CLEAR
