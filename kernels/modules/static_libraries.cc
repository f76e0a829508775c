#include "kernels/modules/static_libraries.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace cudaguard {
namespace {

// A C function such as cufftExecC2C, without the line information that the program's own may have.
bool IsLibraryEntry(const Frame& frame) {
  static constexpr const char* kPrefixes[] = {"cublas", "cudnn",    "cudss",    "cufft",
                                              "curand", "cusolver", "cusparse", "cutensor",
                                              "nccl",   "nppi",     "npps",     "nvjpeg"};
  if (!frame.file.empty() || absl::StrContains(frame.function, '(')) return false;
  return std::ranges::any_of(kPrefixes, [&](const char* prefix) {
    absl::string_view name = frame.function;
    return absl::ConsumePrefix(&name, prefix) && !name.empty() && absl::ascii_isupper(name[0]);
  });
}

}  // namespace

bool PassesThroughStaticNvidiaLibrary(const Stack& stack) {
  return std::ranges::any_of(stack, IsLibraryEntry);
}

}  // namespace cudaguard
