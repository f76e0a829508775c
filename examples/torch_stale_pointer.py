"""A PyTorch program hands a tensor's address to a C library, here the CUDA driver's copy.

With --bug, the address is taken from a temporary. The tensor is back in PyTorch's cache before the
call, and by then the memory may be any other tensor's.
"""

import ctypes
import sys

import torch

driver = ctypes.CDLL("libcuda.so.1")


def download(address: int, count: int) -> list[float]:
    host = (ctypes.c_float * count)()
    size = ctypes.c_size_t(ctypes.sizeof(host))
    driver.cuMemcpyDtoH_v2(host, ctypes.c_void_p(address), size)  # BUG
    return list(host)


def main() -> int:
    bug = "--bug" in sys.argv
    matrix = torch.arange(6, dtype=torch.float32, device="cuda").view(2, 3)
    transposed = matrix.t().contiguous()
    address = matrix.t().contiguous().data_ptr() if bug else transposed.data_ptr()
    right = download(address, 6) == [0, 3, 1, 4, 2, 5]
    print("the result is", "right" if right else "wrong")
    return 0 if right or bug else 1


if __name__ == "__main__":
    sys.exit(main())
