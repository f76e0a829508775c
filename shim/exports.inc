// Every function that libcudaguard.so takes over: CUDAGUARD_EXPORT(name, symbol version).
// The version is the one callers ask for, or "CUDAGUARD" for callers that ask for none. Each is
// listed in preload/versions.map.
// clang-format off
#define CUDAGUARD_DRIVER_HOOK(symbol, base, version, handler) CUDAGUARD_EXPORT(symbol, "CUDAGUARD")
#define CUDAGUARD_ENTRY_HOOK(symbol, base, version, handler) CUDAGUARD_EXPORT(symbol, "CUDAGUARD")
#define CUDAGUARD_STREAM_HOOK(symbol, suffix, base, version, handler) \
  CUDAGUARD_EXPORT(symbol, "CUDAGUARD") CUDAGUARD_EXPORT(symbol##_##suffix, "CUDAGUARD")
#include "shim/driver_hooks.inc"
#undef CUDAGUARD_DRIVER_HOOK
#undef CUDAGUARD_ENTRY_HOOK
#undef CUDAGUARD_STREAM_HOOK

#include "shim/compiler_exports.inc"
#include "shim/cublas_exports.inc"
#include "shim/cupti_exports.inc"
// clang-format on
