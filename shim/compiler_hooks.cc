#include "shim/compiler_hooks.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/options.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

// Both hooked functions have this shape: a handle, a count and the options.
using TakesOptions = int (*)(void*, int, const char* const*);

// A process may hold several versions of each library, and each needs a hook of its own.
constexpr size_t kMostFunctions = 16;
std::array<std::atomic<void*>, kMostFunctions> real_functions;

bool GivesLineInfo(const char* option) {
  static constexpr absl::string_view kSpellings[] = {"-lineinfo", "--generate-line-info", "-G",
                                                     "-g", "--device-debug"};
  return std::ranges::count(kSpellings, absl::NullSafeStringView(option)) != 0;
}

int CallWithLineInfo(TakesOptions real, void* handle, int count, const char* const* options) {
  if (count < 0 || (count > 0 && options == nullptr) ||
      std::ranges::any_of(std::span(options, count), GivesLineInfo) ||
      PassesThroughNvidiaLibrary(CaptureStack())) {
    return real(handle, count, options);
  }
  std::vector<const char*> extended(options, options + count);
  extended.push_back("-lineinfo");
  return real(handle, count + 1, extended.data());
}

template <size_t kSlot>
int CompileHook(void* handle, int count, const char* const* options) {
  return CallWithLineInfo(reinterpret_cast<TakesOptions>(real_functions[kSlot].load()), handle,
                          count, options);
}

constexpr auto kHooks = []<size_t... kSlots>(std::index_sequence<kSlots...>) {
  return std::array{&CompileHook<kSlots>...};
}
(std::make_index_sequence<kMostFunctions>());

}  // namespace

void* WrapCompiler(absl::string_view name, void* real) {
  if (name != "nvrtcCompileProgram" && !absl::StrContains(name, "nvJitLinkCreate")) return nullptr;
  for (size_t slot = 0; GetOptions().inline_checks && slot < kMostFunctions; ++slot) {
    void* taken = nullptr;
    if (real_functions[slot].compare_exchange_strong(taken, real) || taken == real) {
      return reinterpret_cast<void*>(kHooks[slot]);
    }
  }
  return real;
}

}  // namespace cudaguard
