"""Programs for triage to judge, over the stand-in driver. Usage: SCENARIO [NUMBER]"""

import ctypes
import os
import sys
import time
from ctypes import addressof, byref, c_int64, c_size_t, c_void_p
from pathlib import Path

cuda = ctypes.CDLL("libcuda.so.1")
context, module, load = c_void_p(), c_void_p(), c_void_p()


def allocate(size):
    address = c_void_p()
    assert cuda.cuMemAlloc_v2(byref(address), c_size_t(size)) == 0
    return address


def launch(base, offset=0, fault=None):
    if fault:
        os.environ["STAND_IN_FAULT"] = str(fault)
    offset = c_int64(offset)
    parameters = (c_void_p * 2)(addressof(base), addressof(offset))
    cuda.cuLaunchKernel(load, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
    if cuda.cuCtxSynchronize() != 0:
        sys.exit(1)


def earlier_runs():
    with Path("runs").open("a") as tally:
        tally.write("|")
        return tally.tell() - 1


def reads(offset):
    launch(allocate(4096))
    launch(allocate(1008), offset)  # ALLOCATED


def faults(error):
    launch(allocate(16), fault=error)


def faults_once():
    launch(allocate(16), fault=earlier_runs() == 0 and 719)


def wanders():
    launch(allocate(16), fault=earlier_runs() % 2 == 0 and 700)
    launch(allocate(16), fault=700)


def needs_input():
    reads(int(input()))


def hangs():
    time.sleep(60)


if __name__ == "__main__":
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuModuleLoadData(byref(module), b"machine code".ljust(64)) == 0
    assert cuda.cuModuleGetFunction(byref(load), module, b"load") == 0
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
