// Gaps that come from how the process runs or ends.
// clang-format off
CUDAGUARD_GAP(kDeviceAssert, "device-assert", kJsonOnly, "a device assert ended the use of CUDA, so nothing after it was checked", "")
CUDAGUARD_GAP(kNoCupti, "no-cupti", kJsonOnly, "CUPTI was missing or in other use, so a launch that bypassed the hooks would not be traced", "")
CUDAGUARD_GAP(kPastTheHooks, "past-the-hooks", kPrinted, "launches bypassed the hooks, as from a library opened with dlmopen; CUPTI traced them, but that library's own allocations have no guards", "")
CUDAGUARD_GAP(kPythonVersion, "python-version", kPrinted, "stacks have no Python frames under this build of Python $0", "use CPython 3.9 to 3.15 with the GIL")
CUDAGUARD_GAP(kUnfinishedWork, "unfinished-work", kPrinted, "GPU work could not be awaited at the end, so it was not checked in full", "")
CUDAGUARD_GAP(kUnseenWait, "unseen-wait", kJsonOnly, "streams may have waited for values in memory, the host or another process, so the order of the work after that was not judged", "")
CUDAGUARD_GAP(kOutOfHostMemory, "out-of-host-memory", kPrinted, "calls were not checked in full, because the host ran out of memory or threads", "")
// clang-format on
