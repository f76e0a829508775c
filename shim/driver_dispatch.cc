#include "shim/driver_dispatch.h"

#include <atomic>

#include "absl/strings/match.h"
#include "base/driver/driver.h"
#include "base/survive.h"
#include "calls/synchronization.h"
#include "cupti/launch_tracer.h"
#include "shim/context_hooks.h"
#include "shim/copy_hooks.h"
#include "shim/driver_types.h"
#include "shim/graph_hooks.h"
#include "shim/launch_hooks.h"
#include "shim/legacy_launch_hooks.h"
#include "shim/lifecycle.h"
#include "shim/memory_hooks.h"
#include "shim/module_hooks.h"
#include "shim/old_runtime_hooks.h"
#include "shim/pointer_hooks.h"
#include "shim/roomy_stack.h"
#include "shim/stream_hooks.h"
#include "shim/tensor_map_hooks.h"
#include "shim/unknown_calls.h"

namespace cudaguard {
namespace {

struct Hook {
  const char* symbol;
  const char* base;  // The name that cuGetProcAddress takes.
  int version;       // The first CUDA version in which `base` means `symbol`.
  enum Streams { kAny, kLegacy, kPerThread } streams;
  void* wrapper;
  std::atomic<void*> real;
  std::atomic<const char*> api;
};

enum HookId {
#define CUDAGUARD_DRIVER_HOOK(symbol, base, version, handler) k_##symbol,
#define CUDAGUARD_ENTRY_HOOK(symbol, base, version, handler) k_##symbol,
#define CUDAGUARD_STREAM_HOOK(symbol, suffix, base, version, handler) \
  k_##symbol, k_##symbol##_##suffix,
#include "shim/driver_hooks.inc"
#undef CUDAGUARD_DRIVER_HOOK
#undef CUDAGUARD_ENTRY_HOOK
#undef CUDAGUARD_STREAM_HOOK
  kHookCount
};

extern Hook hooks[kHookCount];

Call CallOf(HookId id) {
  const Hook& hook = hooks[id];
  return {hook.real, hook.api, hook.streams == Hook::kPerThread};
}

// The program expects of a CUDA call neither an exception nor a deep stack.
template <typename Handle>
CUresult Shielded(const Call& call, const Handle& handle) {
  CUresult result = CUDA_SUCCESS;
  RunOnRoomyStack([&] {
    if (!Survives([&] { result = handle(); })) result = call.forwarded;
  });
  return result;
}

template <typename Function>
struct Wrapper;

template <typename... Args>
struct Wrapper<CUresult (*)(Args...)> {
  using Handler = CUresult (*)(const Call&, Args...);

  template <HookId kId, Handler kHandler>
  static CUresult Checked(Args... args) {
    const Call call = CallOf(kId);
    if (InsideHook::Active()) return call.Forward(args...);
    return Shielded(call, [&] {
      if (!EnsureStarted()) return call.Forward(args...);
      const InsideHook inside;
      const CUresult result = kHandler(call, args...);
      if (result != CUDA_SUCCESS) NoteResult(result, call.api);
      return result;
    });
  }

  // For the calls that come before the driver is initialised.
  template <HookId kId, Handler kHandler>
  static CUresult Entry(Args... args) {
    const Call call = CallOf(kId);
    return Shielded(call, [&] { return kHandler(call, args...); });
  }
};

// What a user of the runtime wrote, for programs whose symbols do not say.
const char* RuntimeName(const char* base) {
  static constexpr std::pair<const char*, const char*> kByPrefix[] = {
      {"cuMemAllocPitch", "cudaMallocPitch"},
      {"cuMemAllocManaged", "cudaMallocManaged"},
      {"cuMemAllocAsync", "cudaMallocAsync"},
      {"cuMemAllocFromPoolAsync", "cudaMallocFromPoolAsync"},
      {"cuMemAllocHost", "cudaMallocHost"},
      {"cuMemHostAlloc", "cudaHostAlloc"},
      {"cuMemAlloc", "cudaMalloc"},
      {"cuMemFreeAsync", "cudaFreeAsync"},
      {"cuMemFreeHost", "cudaFreeHost"},
      {"cuMemFree", "cudaFree"},
      {"cuMemcpy2D", "cudaMemcpy2D"},
      {"cuMemcpy3D", "cudaMemcpy3D"},
      {"cuMemcpy", "cudaMemcpy"},
      {"cuMemsetD2D", "cudaMemset2D"},
      {"cuMemset", "cudaMemset"},
      {"cuLaunchKernel", "cudaLaunchKernel"},
      {"cuGraphLaunch", "cudaGraphLaunch"},
      {"cuCtxSynchronize", "cudaDeviceSynchronize"},
      {"cuStreamSynchronize", "cudaStreamSynchronize"},
      {"cuEventSynchronize", "cudaEventSynchronize"}};
  for (const auto& [prefix, name] : kByPrefix) {
    if (absl::StartsWith(base, prefix)) return name;
  }
  return base;
}

// One name means different functions by version, and by the per-thread flag.
Hook* HookFor(absl::string_view base, int version, cuuint64_t flags) {
  const bool per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
  const Hook::Streams other = per_thread ? Hook::kLegacy : Hook::kPerThread;
  Hook* newest = nullptr;
  for (Hook& hook : hooks) {
    if (hook.base != base || hook.version > version || hook.streams == other) continue;
    if (newest == nullptr || hook.version > newest->version) newest = &hook;
  }
  return newest;
}

template <typename... Status>
CUresult GetProcAddress(const Call& call, const char* base, void** function, int version,
                        cuuint64_t flags, Status... status) {
  const CUresult result = call.Forward(base, function, version, flags, status...);
  if (result != CUDA_SUCCESS || *function == nullptr) return result;
  Hook* hook = HookFor(base, version, flags);
  if (hook != nullptr && *function == hook->wrapper) return result;
  if (version > kNewestKnownCuda) {
    // The name may be new, or have gained a signature that we do not know.
    void* known = nullptr;
    call.Forward(base, &known, kNewestKnownCuda, flags, Status{}...);
    if (known != *function) {
      *function = AdmitUnknownCall(base, *function);
      return result;
    }
  }
  // Runtimes from 12 on ask with a status, and have no use for the tables that we change.
  if (hook == nullptr || (hook == &hooks[k_cuGetExportTable] && sizeof...(Status) != 0))
    return result;
  const char* unnamed = nullptr;
  hook->api.compare_exchange_strong(unnamed, RuntimeName(hook->base));
  void* unbound = nullptr;
  hook->real.compare_exchange_strong(unbound, *function);
  *function = hook->wrapper;
  return result;
}

CUresult Init(const Call& call, unsigned flags) {
  const CUresult result = call.Forward(flags);
  if (result == CUDA_SUCCESS) {
    EnsureStarted();
  } else {
    NoteInitFailure(result);
  }
  return result;
}

// clang-format off
#define CUDAGUARD_WRAPPER(type, how, id, handler) \
  reinterpret_cast<void*>(&Wrapper<type>::how<id, &handler>)  // NOLINT(bugprone-macro-parentheses)
#define CUDAGUARD_DRIVER_HOOK(symbol, base, version, handler) \
  {#symbol, #base, version, Hook::kAny, CUDAGUARD_WRAPPER(PFN_##base##_v##version, Checked, k_##symbol, handler)},
#define CUDAGUARD_ENTRY_HOOK(symbol, base, version, handler) \
  {#symbol, #base, version, Hook::kAny, CUDAGUARD_WRAPPER(PFN_##base##_v##version, Entry, k_##symbol, handler)},
#define CUDAGUARD_STREAM_HOOK(symbol, suffix, base, version, handler) \
  {#symbol, #base, version, Hook::kLegacy, CUDAGUARD_WRAPPER(PFN_##base##_v##version, Checked, k_##symbol, handler)}, \
  {#symbol "_" #suffix, #base, version, Hook::kPerThread, CUDAGUARD_WRAPPER(PFN_##base##_v##version, Checked, k_##symbol##_##suffix, handler)},
Hook hooks[kHookCount] = {
#include "shim/driver_hooks.inc"
};
// clang-format on

}  // namespace

void* WrapDriver(absl::string_view name, void* real) {
  for (Hook& hook : hooks) {
    if (hook.symbol != name) continue;
    hook.api = hook.base;
    // A lazy-loading stub of the same name ends up asking us for the driver's, which then wins.
    if (hook.real == nullptr || real == FindDriverFunction(hook.symbol)) hook.real = real;
    return hook.wrapper;
  }
  return IsUnknownExport(name) ? AdmitUnknownCall(name, real) : nullptr;
}

}  // namespace cudaguard
