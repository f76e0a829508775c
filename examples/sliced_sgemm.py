"""SGEMM on the last three columns of A from PyCUDA, with cuBLAS called through ctypes.

With --bug, k is 4 and the slice passes A's end by one column.
"""

import ctypes
import ctypes.util
import sys

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
from pycuda import gpuarray

ROWS, COLUMNS, FIRST_COLUMN = 2483, 131, 128

cublas = ctypes.CDLL(ctypes.util.find_library("cublas") or "libcublas.so.13")


def multiply_slice(handle: ctypes.c_void_p, k: int) -> bool:
    # cuBLAS is column-major, so each row of these arrays is a column of the matrix.
    whole = gpuarray.to_gpu(np.full((COLUMNS, ROWS), 2, np.float32))
    right = gpuarray.to_gpu(np.full((ROWS, k), 3, np.float32))
    product = gpuarray.zeros((ROWS, ROWS), np.float32)
    a, b, c = (ctypes.c_void_p(array.ptr) for array in (whole[FIRST_COLUMN:], right, product))
    one, zero = ctypes.byref(ctypes.c_float(1)), ctypes.byref(ctypes.c_float(0))
    cublas.cublasSgemm_v2(handle, 0, 0, ROWS, ROWS, k, one, a, ROWS, b, k, zero, c, ROWS)  # BUG
    return bool((product.get() == 6 * k).all())


def main() -> int:
    bug = "--bug" in sys.argv
    handle = ctypes.c_void_p()
    cublas.cublasCreate_v2(ctypes.byref(handle))
    right = multiply_slice(handle, k=4 if bug else 3)
    cublas.cublasDestroy_v2(handle)
    print("the result is", "right" if right else "wrong")
    return 0 if right or bug else 1


if __name__ == "__main__":
    sys.exit(main())
