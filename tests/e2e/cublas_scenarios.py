"""Calls the stand-in cuBLAS through ctypes. Usage: cublas_scenarios.py SCENARIO"""

import ctypes
import os
import sys
from ctypes import byref, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p

N = 8
FLOATS = N * N
INVALID_VALUE = 7
DEVICE_MODE = 1
LEFT, RIGHT = 0, 1
FLOAT, COMPUTE_FLOAT, UNKNOWN_TYPE = 0, 68, 999

cuda = ctypes.CDLL("libcuda.so.1")
cublas = ctypes.CDLL("libcublas.so.13")
context, handle = c_void_p(), c_void_p()


def upload(kind, values):
    host, address = (kind * len(values))(*values), c_void_p()
    assert cuda.cuMemAlloc_v2(byref(address), c_size_t(ctypes.sizeof(host))) == 0
    assert cuda.cuMemcpyHtoD_v2(address, host, c_size_t(ctypes.sizeof(host))) == 0
    return address


def filled(count=FLOATS, value=1):
    return upload(c_float, [value] * count)


def first(address):
    value = c_float()
    assert cuda.cuMemcpyDtoH_v2(byref(value), address, c_size_t(4)) == 0
    return value.value


def shifted(address, floats):
    return c_void_p(address.value + int(4 * floats))


def scalar(value):
    return byref(c_float(value))


def gemm(a=None, b=None, c=None, alpha=None, beta=None, n=N, ld=N, library=cublas, on=handle):
    a, b, c = (filled() if matrix is None else matrix for matrix in (a, b, c))
    alpha, beta = alpha or scalar(1), beta or scalar(0)
    return library.cublasSgemm_v2(on, 0, 0, n, n, n, alpha, a, ld, b, ld, beta, c, ld)  # GEMM


def strided(a, stride_a, c, stride_c, count):
    matrices = (a, N, c_longlong(stride_a), filled(), N, c_longlong(0))
    output = (scalar(0), c, N, c_longlong(stride_c), count)
    return cublas.cublasSgemmStridedBatched(handle, 0, 0, N, N, N, scalar(1), *matrices, *output)


def batched(*arrays):
    a, b, c = (upload(c_void_p, array) if isinstance(array, list) else array for array in arrays)
    arguments = (scalar(1), a, N, b, N, scalar(0), c, N, 2)
    return cublas.cublasSgemmBatched(handle, 0, 0, N, N, N, *arguments)


def legacy_gemm(a, c, alpha):
    arguments = (c_float(alpha), a, N, filled(), N, c_float(2), c, N)
    cublas.cublasSgemm(ord("n"), ord("N"), N, N, N, *arguments)
    return cublas.cublasGetError()


def idle():
    """A library with routines that the stand-in lacks, which do nothing and succeed."""
    return ctypes.CDLL(os.environ["IDLE_CUBLAS"])


def dgmm_into_x(side, m, n):
    x = filled(m * n)
    return idle().cublasSdgmm(handle, side, m, n, filled(m * n), m, x, 1, x, m)


def batched_ex(data_type, compute_type):
    a, b, c = ((upload(c_void_p, [filled()]), data_type, N) for _ in range(3))
    arguments = (scalar(1), *a, *b, scalar(0), *c, 1, compute_type, -1)
    assert idle().cublasGemmBatchedEx(handle, 0, 0, N, N, N, *arguments) == 0


def elementwise_product_in_place():
    assert dgmm_into_x(LEFT, N, 1) == 0
    assert dgmm_into_x(RIGHT, 1, N) == 0
    assert dgmm_into_x(RIGHT, 1, 1) == 0


def groups_without_scalars():
    """cuBLAS rejects the call, and must get the chance to."""
    flags, sizes, counts = ((c_int * 2)(value, value) for value in (0, N, 1))
    a, b, c = ((upload(c_void_p, [filled(), filled()]), sizes) for _ in range(3))
    arguments = (flags, flags, sizes, sizes, sizes, None, *a, *b, None, *c, 2, counts)
    assert idle().cublasSgemmGroupedBatched(handle, *arguments) == 0


def known_types():
    batched_ex(FLOAT, COMPUTE_FLOAT)


def unknown_element_type():
    batched_ex(UNKNOWN_TYPE, COMPUTE_FLOAT)


def unknown_compute_type():
    batched_ex(FLOAT, UNKNOWN_TYPE)


def correct_calls():
    whole = filled(4 * FLOATS)
    assert gemm(whole, shifted(whole, N), shifted(whole, 2 * FLOATS + N), ld=2 * N) == 0
    assert first(shifted(whole, 2 * FLOATS + N)) == N
    assert gemm(c_void_p(0), filled(1), alpha=scalar(-0.0)) == 0
    assert gemm(filled(1), ld=N - 1) == INVALID_VALUE
    assert strided(shifted(whole, FLOATS), -FLOATS, filled(2 * FLOATS), FLOATS, 2) == 0
    one, other = filled(), filled()
    assert strided(one, (other.value - one.value) // 4, filled(2 * FLOATS), FLOATS, 2) == 0
    assert batched([one, one], [one, other], [filled(), filled()]) == 0
    assert cublas.cublasSetPointerMode_v2(handle, DEVICE_MODE) == 0
    assert gemm(c_void_p(0), alpha=filled(1, 0), beta=filled(1, 0)) == 0


def correct_legacy_calls():
    class Complex(ctypes.Structure):
        _fields_ = (("real", c_double), ("imaginary", c_double))

    c = filled()
    assert legacy_gemm(filled(), c, 3) == 0
    assert first(c) == 3 * N + 2
    assert legacy_gemm(c_void_p(0), c, 0) == 0
    cublas.cublasZdotu.restype = Complex
    product = cublas.cublasZdotu(1, upload(c_double, [1, 2]), 1, upload(c_double, [3, 4]), 1)
    assert (product.real, product.imaginary) == (-5, 10)


def every_version():
    for major in (11, 12, 13):
        library, own = ctypes.CDLL(f"libcublas.so.{major}"), c_void_p()
        assert library.cublasCreate_v2(byref(own)) == 0
        assert gemm(library=library, on=own) == 0
        assert gemm(filled(FLOATS - 1), library=library, on=own) == INVALID_VALUE


def known_overread():
    """What a defective library would read is mapped after the call."""
    a, module, load = filled(), c_void_p(), c_void_p()
    assert strided(a, 0, filled(2 * FLOATS), FLOATS, 2) == 0
    cuda.cuModuleLoadData(byref(module), b"machine code".ljust(64))
    cuda.cuModuleGetFunction(byref(load), module, b"load")
    offset = c_longlong(60_000)
    parameters = (c_void_p * 2)(ctypes.addressof(a), ctypes.addressof(offset))
    cuda.cuLaunchKernel(load, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
    cuda.cuCtxSynchronize()


def short_output():
    c = filled(FLOATS - 1, 5)
    assert gemm(c=c) == INVALID_VALUE
    assert first(c) == 5


def short_legacy_input():
    assert legacy_gemm(filled(FLOATS - 1), filled(), 1) == INVALID_VALUE
    assert cublas.cublasGetError() == 0


def freed_input():
    a, b, c = filled(), filled(), filled()
    cuda.cuMemFree_v2(b)
    assert gemm(a, b, c) == INVALID_VALUE


def host_input():
    assert gemm((c_float * FLOATS)()) == INVALID_VALUE


def misaligned_input():
    assert gemm(shifted(filled(FLOATS + 1), 0.5)) == INVALID_VALUE


def output_overlaps_input():
    whole = filled(2 * FLOATS)
    assert gemm(whole, c=shifted(whole, FLOATS - 1)) == INVALID_VALUE


def output_overlaps_diagonal():
    assert dgmm_into_x(LEFT, N, 2) == INVALID_VALUE


def outputs_overlap():
    assert strided(filled(), 0, filled(2 * FLOATS), N, 2) == INVALID_VALUE


def stride_leads_before_start():
    assert strided(filled(2 * FLOATS), -FLOATS, filled(2 * FLOATS), FLOATS, 2) == INVALID_VALUE


def short_member():
    inputs = [filled(), filled()]
    assert batched(inputs, [filled(), filled(FLOATS - 1)], [filled(), filled()]) == INVALID_VALUE


def same_output_twice():
    inputs = [filled(), filled()]
    assert batched(inputs, inputs, [filled()] * 2) == INVALID_VALUE


def pointers_on_host():
    inputs = [filled(), filled()]
    assert batched(inputs, inputs, (c_void_p * 2)(filled(), filled())) == INVALID_VALUE


def device_scalar_in_host_mode():
    assert gemm(alpha=filled(1)) == INVALID_VALUE


def host_scalar_in_device_mode():
    cublas.cublasSetPointerMode_v2(handle, DEVICE_MODE)
    assert gemm(alpha=filled(1)) == INVALID_VALUE


def short_input_with_device_scalar():
    cublas.cublasSetPointerMode_v2(handle, DEVICE_MODE)
    assert gemm(filled(FLOATS - 1), alpha=filled(1, 0), beta=filled(1, 0)) == INVALID_VALUE


def short_input_that_a_device_scalar_may_skip():
    cublas.cublasSetPointerMode_v2(handle, DEVICE_MODE)
    assert cublas.cublasSaxpy_v2(handle, N, filled(1, 0), filled(N - 1), 1, filled(N), 1) == 0


def overstated_workspace():
    assert cublas.cublasSetWorkspace_v2(handle, filled(), c_size_t(1 << 20)) == INVALID_VALUE


def freed_workspace():
    workspace, matrices = filled(), (filled(), filled(), filled())
    assert cublas.cublasSetWorkspace_v2(handle, workspace, c_size_t(4 * FLOATS)) == 0
    cuda.cuMemFree_v2(workspace)
    assert gemm(*matrices) == 0
    assert cublas.cublasSetStream_v2(handle, None) == 0
    assert gemm(*matrices) == 0


if __name__ == "__main__":
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cublas.cublasCreate_v2(byref(handle)) == 0
    globals()[sys.argv[1]]()
