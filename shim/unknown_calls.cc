#include "shim/unknown_calls.h"

#include <string>

#include "absl/strings/match.h"
#include "base/driver/driver.h"
#include "kernels/modules/module_loader.h"
#include "report/reporter.h"
#include "shim/kernel_calls.h"

namespace cudaguard {
namespace {

CUresult Refused() {
  Notice(
      "refused a driver call that is newer than cudaguard, as it could launch a kernel that has "
      "checks already; update cudaguard, or run with inline=0");
  return CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace

bool IsUnknownExport(absl::string_view name) {
  const std::string text(name);
  return MayTakeKernelArguments(text.c_str()) && FindDriverFunction(text.c_str()) != nullptr;
}

void* AdmitUnknownCall(absl::string_view name, void* function) {
  const std::string text(name);
  const bool is_harmless =
      !MayTakeKernelArguments(text.c_str()) || absl::StartsWith(name, "cuLaunchHostFunc");
  return is_harmless || StopAddingChecks(text) ? function : reinterpret_cast<void*>(&Refused);
}

}  // namespace cudaguard
