// Gaps in what is known of frameworks and their pools.
// clang-format off
CUDAGUARD_GAP(kFrameworkVersion, "framework-version", kPrinted, "this version of $0 is unknown ($1), so its arrays may have only their pool's bounds and its kernels no inline checks", "")
CUDAGUARD_GAP(kPoolJax, "pool-jax", kPrinted, "JAX arrays have only the bounds of the pool they share", "pools=split gives each its own")
CUDAGUARD_GAP(kPoolPrivate, "pool-private", kJsonOnly, "PyTorch tensors in a pool that several CUDA graphs share have only their segment's bounds outside those graphs", "")
CUDAGUARD_GAP(kPoolSetting, "pool-setting", kPrinted, "pools=split $0", "")
CUDAGUARD_GAP(kPoolVersion, "pool-version", kPrinted, "this build of PyTorch does not show its tensors, so they have only the bounds of the segment they share", "pools=split gives each its own")
CUDAGUARD_GAP(kPythonAgent, "python-agent", kPrinted, "the pools and kernel compilers of Python frameworks were not followed", "that needs Python 3.9 or later, with ctypes")
// clang-format on
