"""Overruns a buffer from the kind of Python code that the argument names."""

import ctypes
import multiprocessing
import sys
import threading

import device


def overrun():
    device.start()
    device.clear(device.allocate(100), 101)  # OVERRUN


def generator(wanted):
    yield overrun() if wanted else None


class Größe:
    def __init__(self, wanted):
        next(generator(wanted))


def nested():
    for turn in range(100):  # Enough for the interpreter to specialise the calls.
        Größe(turn == 99)


def called_back():
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(_left, _right):
        overrun()
        return 0

    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def short_lived_code():
    device.start()
    address = device.allocate(100)
    for name in "abc":
        exec(compile("device.clear(address, 101)", name, "exec"), {**globals(), "address": address})


def run_in(worker):
    worker.start()
    worker.join()


def thread():
    run_in(threading.Thread(target=overrun))


def spawned():
    run_in(multiprocessing.get_context("spawn").Process(target=overrun))


def forked():
    run_in(multiprocessing.get_context("fork").Process(target=overrun))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
