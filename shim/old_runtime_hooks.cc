#include "shim/old_runtime_hooks.h"

#include <fatbinary_section.h>

#include <atomic>
#include <cstring>
#include <mutex>

#include "base/options.h"
#include "base/readable.h"
#include "base/sealed_pointer.h"
#include "base/survive.h"
#include "cupti/launch_tracer.h"
#include "kernels/modules/module_loader.h"
#include "shim/lifecycle.h"
#include "shim/roomy_stack.h"

namespace cudaguard {
namespace {

constexpr unsigned char kRuntimeTable[] = {0x6b, 0xd5, 0xfb, 0x6c, 0x5b, 0xf4, 0xe7, 0x4a,
                                           0x89, 0x87, 0xd9, 0x39, 0x12, 0xfd, 0x9d, 0xf9};
// The table starts with its size.
constexpr size_t kLoad = 1, kLoadWithOptions = 6;

// A function that takes fewer arguments ignores the rest.
using PrivateLoad = CUresult (*)(CUmodule*, const __fatBinC_Wrapper_t*, void*, void*, uintptr_t,
                                 uintptr_t);

template <size_t kEntry>
std::atomic<PrivateLoad> real_load;

CUresult LoadThrough(CUmodule* module, const __fatBinC_Wrapper_t* image,
                     absl::FunctionRef<CUresult(const __fatBinC_Wrapper_t*)> forward) {
  const InsideHook inside;
  return LoadWithChecks(
      {.image = image, .needs_fatbin = true}, [&](const void* fatbin, void*& handle) {
        const __fatBinC_Wrapper_t ours = {FATBINC_MAGIC, FATBINC_VERSION,
                                          static_cast<const unsigned long long*>(fatbin), nullptr};
        const CUresult result = forward(fatbin != nullptr ? &ours : image);
        if (result == CUDA_SUCCESS) handle = *module;
        return result;
      });
}

template <size_t kEntry>
CUresult LoadModule(CUmodule* module, const __fatBinC_Wrapper_t* image, void* options, void* values,
                    uintptr_t count, uintptr_t spare) {
  CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
  const auto forward = [&](const __fatBinC_Wrapper_t* given) {
    return result = real_load<kEntry>.load()(module, given, options, values, count, spare);
  };
  if (InsideHook::Active() || module == nullptr ||
      !IsReadable(image, sizeof(*image)).value_or(true) || image->magic != FATBINC_MAGIC)
    return forward(image);
  RunOnRoomyStack([&] {
    Survives([&] { EnsureStarted() ? LoadThrough(module, image, forward) : forward(image); });
  });
  return result;
}

// In place, as the runtime makes sure that it was given the driver's own table.
template <size_t kEntry>
void Redirect(const uintptr_t* table) {
  if (table[0] <= kEntry * sizeof(*table) || table[kEntry] == 0) return;
  real_load<kEntry> = reinterpret_cast<PrivateLoad>(table[kEntry]);
  OverwritePointer(&table[kEntry], reinterpret_cast<void*>(&LoadModule<kEntry>));
}

}  // namespace

CUresult GetExportTable(const Call& call, const void** table, const CUuuid* id) {
  const CUresult result = call.Forward(table, id);
  if (result != CUDA_SUCCESS || !GetOptions().inline_checks ||
      std::memcmp(id, kRuntimeTable, sizeof(kRuntimeTable)) != 0)
    return result;
  static std::once_flag once;
  std::call_once(once, [&] {
    Redirect<kLoad>(static_cast<const uintptr_t*>(*table));
    Redirect<kLoadWithOptions>(static_cast<const uintptr_t*>(*table));
  });
  return result;
}

}  // namespace cudaguard
