#include "kernels/modules/patcher_gate.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/driver/driver.h"
#include "base/helper_process.h"
#include "base/immortal.h"
#include "base/loader.h"
#include "base/mutex.h"
#include "base/options.h"
#include "base/patcher_test.h"
#include "instrument/patcher.h"
#include "kernels/modules/module_store.h"

namespace cudaguard {
namespace {

std::optional<int> RunTest(int device) {
  const std::filesystem::path folder =
      std::filesystem::path(ModulePathOf(reinterpret_cast<void*>(&RunTest))).parent_path();
  std::vector<std::string> environment = {
      absl::StrCat("LD_PRELOAD=", (folder.parent_path() / "libcudaguard.so").string()),
      absl::StrCat("CUDAGUARD_OPTIONS=cupti=0:cache_size=0:skip_kernels=",
                   patcher_test::kUnpatchedKernel),
      absl::StrCat(patcher_test::kVariable, "=1")};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const auto starts = [&](const char* name) { return absl::StartsWith(*entry, name); };
    if (!starts("LD_PRELOAD=") && !starts("CUDAGUARD_") && !starts("CUDA_INJECTION"))
      environment.emplace_back(*entry);
  }
  return RunHelper({folder / patcher_test::kProgram, absl::StrCat(device)}, environment);
}

bool AskCacheOrRunTest(uint32_t sm, int device, const std::string& model) {
  const std::string key = instrument::Digest({"patcher test", BuildAndDriver(), model});
  const instrument::Cache::Turn turn(SharedCache());
  if (const std::optional<std::string> known = SharedCache().Load(key)) return *known == "passed";
  const std::optional<int> status = RunTest(device);
  const bool passed = status == patcher_test::kPassed;
  if (!passed && status != patcher_test::kFailed) {
    // As where the GPU admits only one process.
    return instrument::sass::FindInstructionSet(sm)->ran_on_hardware;
  }
  SharedCache().Store(key, passed ? "passed" : "failed");
  return passed;
}

}  // namespace

bool IsTestingPatcher() { return std::getenv(patcher_test::kVariable) != nullptr; }

bool PatcherMayRun(uint32_t sm) {
  return GetOptions().machine_code != MachineCode::kOff && instrument::CanPatch(sm);
}

bool PatcherWorks(uint32_t sm, int device) {
  if (!PatcherMayRun(sm)) return false;
  if (IsTestingPatcher()) return true;
  char model[256] = "";
  CUDAGUARD_DRIVER(cuDeviceGetName)(model, sizeof(model), device);
  struct Answers {
    Mutex mutex{LockRank::kLeaf};
    std::map<std::string, bool> by_model;
  };
  auto& answers = Immortal<Answers>();
  const std::lock_guard lock(answers.mutex);
  if (!answers.by_model.contains(model))
    answers.by_model[model] = AskCacheOrRunTest(sm, device, model);
  return answers.by_model[model];
}

}  // namespace cudaguard
