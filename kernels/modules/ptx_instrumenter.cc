#include "kernels/modules/ptx_instrumenter.h"

#include <chrono>
#include <future>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/driver/driver.h"
#include "base/options.h"
#include "kernels/modules/driver_compiler.h"
#include "kernels/modules/module_builder.h"
#include "kernels/modules/patcher_gate.h"
#include "kernels/modules/static_libraries.h"
#include "report/reporter.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::duration<double>;

constexpr std::chrono::seconds kFirstProgressAfter{5};
constexpr std::chrono::seconds kProgressEvery{20};

// The compiler runs on a thread of its own, so that the limit holds wherever it is stuck.
BuiltModule BuildWithinLimit(instrument::Sources sources, const ModuleRequest& request) {
  const std::string& origin = request.origin;
  const auto cancelled = std::make_shared<std::atomic<bool>>(false);
  std::packaged_task<BuiltModule()> task(
      [sources = std::move(sources), cancelled, context = CurrentContext(), gpu = request.gpu,
       device = request.device, of_library = request.of_library] {
        const OwnCallScope scope(sources.relocatable ? context : nullptr);
        if (of_library) return BuildUnchangedModule(sources, *cancelled);
        return BuildCheckedModule(
            sources, [&] { return PatcherWorks(gpu.sm, device); }, *cancelled);
      });
  std::future<BuiltModule> built = task.get_future();
  std::thread(std::move(task)).detach();

  const Clock::time_point start = Clock::now();
  const Duration limit(GetOptions().compile_limit.count);
  for (Duration next = kFirstProgressAfter;; next += kProgressEvery) {
    if (built.wait_until(start + std::min(next, limit)) == std::future_status::ready) {
      return built.get();
    }
    if (next >= limit) break;
    Notice(absl::StrCat("adding checks to ", origin.empty() ? "a module" : "kernels of " + origin,
                        ": ", next.count(), " s of at most ", limit.count(),
                        " (compile_limit); the result is cached"));
  }
  *cancelled = true;
  return {.module = {.refusal = {Gap::kTooSlow, absl::StrCat("over ", limit.count(), " s")}}};
}

// Symbols are slow to read, so they are the last test. NVIDIA ships no line information.
bool IsNvidias(const instrument::Sources& sources) {
  const auto has_lines = [](const instrument::SourcePart& part) {
    return absl::StrContains(part.ptx, ".file");
  };
  if (std::ranges::any_of(sources.parts, has_lines)) return false;
  return PassesThroughStaticNvidiaLibrary(Symbolize(CaptureStack()).stack);
}

}  // namespace

bool PtxInstrumenter::MayApply(const ModuleRequest& request) const {
  if (!request.of_library) return MayHaveSources(request.image, request.gpu);
  // A library's PTX, such as cuFFT's, is only compiled, for the patcher to take.
  const instrument::Code* picked = PickCode(request.image.program, request.gpu);
  return picked != nullptr && picked->kind == instrument::CodeKind::kPtx &&
         PatcherMayRun(request.gpu.sm);
}

void PtxInstrumenter::AddChecks(const ModuleRequest& request, BuiltModule& built) const {
  std::optional<instrument::Sources> sources = FindSources(request.image, request.gpu);
  if (!sources) return;
  if (!HasDriverAssembler()) {
    built.module.refusal = {Gap::kUnsupportedDriver, "libnvidia-ptxjitcompiler.so.1"};
  } else if (!request.of_library && IsNvidias(*sources)) {
    built.module.refusal = {Gap::kNvidiaLibrary};
  } else {
    built = BuildWithinLimit(std::move(*sources), request);
  }
}

}  // namespace cudaguard
