"""Times Python GPU workloads, and prints one JSON line for each measurement."""

from __future__ import annotations

import argparse
import ctypes
import importlib
import json
import statistics
import subprocess
import sys
import threading
import time

from workload import Workload

# The module that builds each, so that only the framework in use is imported.
MODULES = {
    "resnet18": "training",
    "transformer": "training",
    "cupy_pipeline": "cupy_pipeline",
    "triton_matmul": "triton_kernels",
    "triton_softmax": "triton_kernels",
    "pycuda_launches": "pycuda_launches",
}


def seconds_per_step(workload: Workload, steps: int) -> float:
    start = time.perf_counter()
    for _ in range(steps):
        workload.step()
    workload.wait()
    return (time.perf_counter() - start) / steps


def peak_device_memory(workload: Workload) -> int:
    """Samples the whole device during a round, as memory without a pool is gone between steps."""
    # Under cudaguard, cuMemGetInfo counts the quarantine as free.
    nvml = ctypes.CDLL("libnvidia-ml.so.1")
    bus, device = ctypes.create_string_buffer(32), ctypes.c_void_p()
    ctypes.CDLL("libcuda.so.1").cuDeviceGetPCIBusId(bus, len(bus), 0)
    if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByPciBusId_v2(bus, ctypes.byref(device)):
        sys.exit("NVML does not know the GPU")
    total_free_used = (ctypes.c_uint64 * 3)()
    done = threading.Event()
    samples: list[int] = []

    def sample() -> None:
        while not samples or not done.wait(0.0005):
            nvml.nvmlDeviceGetMemoryInfo(device, total_free_used)
            samples.append(total_free_used[2])

    sampler = threading.Thread(target=sample)
    sampler.start()
    seconds_per_step(workload, workload.steps_per_round)
    done.set()
    sampler.join()
    return max(samples)


def measure(name: str, rounds: int) -> None:
    workload: Workload = getattr(importlib.import_module(MODULES[name]), name)()
    seconds_per_step(workload, 2)  # Compiles kernels and fills the pools.
    result = workload.result()
    times = [seconds_per_step(workload, workload.steps_per_round) for _ in range(rounds)]
    memory = peak_device_memory(workload)
    seconds = statistics.median(times)
    print(json.dumps({"name": name, "value": seconds, "unit": "s", "result": result}))
    print(json.dumps({"name": f"{name}_memory", "value": memory, "unit": "bytes", "result": ""}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer rounds of the same work")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MODULES)}; by default all")
    arguments = parser.parse_args()
    if len(arguments.names) == 1:
        measure(arguments.names[0], rounds=3 if arguments.quick else 15)
        return
    size = ["--quick"] if arguments.quick else []
    for name in arguments.names or MODULES:  # A process each, so none inherits another's memory.
        subprocess.run([sys.executable, sys.argv[0], *size, name], check=True)


if __name__ == "__main__":
    main()
