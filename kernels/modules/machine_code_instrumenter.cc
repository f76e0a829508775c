#include "kernels/modules/machine_code_instrumenter.h"

#include <utility>

#include "absl/strings/match.h"
#include "base/options.h"
#include "base/patcher_test.h"
#include "base/per_thread.h"
#include "blas/checks/static_cublas.h"
#include "instrument/patcher.h"
#include "kernels/modules/module_builder.h"
#include "kernels/modules/patcher_gate.h"

namespace cudaguard {
namespace {

// Null if the driver would compile the module.
const instrument::Code* MachineCodeOf(const ModuleRequest& request) {
  const instrument::Code* code = PickCode(request.image.program, request.gpu);
  return code != nullptr && code->kind == instrument::CodeKind::kMachineCode ? code : nullptr;
}

// Nothing tells its modules from the program's own there, and it reads past its operands at times.
bool MayBeStaticCublas(const std::string& origin) {
  const std::string path = origin.empty() ? "/proc/self/exe" : origin;
  return PerThread<VersionedCache<std::string, bool>>().Get(
      /*version=*/0, path, [&] { return blas::ContainsCublas(path); });
}

bool IsWanted(const std::string& kernel) {
  return IsSelected(kernel, GetOptions().kernels, GetOptions().skip_kernels);
}

instrument::sass::Shortage ShortageNamedBy(const std::string& kernel) {
  return {absl::StrContains(kernel, patcher_test::kWithoutPredicates),
          absl::StrContains(kernel, patcher_test::kWithoutRegisters)};
}

// Null if the module is better patched at once.
std::shared_ptr<const instrument::SeparableCubin> Separated(
    const std::shared_ptr<const instrument::Cubin>& cubin) {
  constexpr size_t kFewestBytes = 256 << 10, kFewestKernels = 8;
  if (cubin->bytes().size() < kFewestBytes || IsTestingPatcher()) return nullptr;
  auto separable = std::make_shared<instrument::SeparableCubin>(cubin, IsWanted);
  return separable->count() >= kFewestKernels ? separable : nullptr;
}

// Patches the kernels that have no checks and are not left for later.
void PatchNow(const instrument::Cubin& cubin, const ModuleRequest& request, BuiltModule& built) {
  CheckedModule& module = built.module;
  const auto is_due = [&](const std::string& name) {
    return !module.checked.contains(name) &&
           (built.separable == nullptr || !built.separable->CanSeparate(name));
  };
  instrument::PatchedModule patched = instrument::Patch(
      cubin,
      {.wants_kernel = [&](const std::string& name) { return is_due(name) && IsWanted(name); },
       .shortage_of = IsTestingPatcher() ? ShortageNamedBy : nullptr});
  if (!patched.error.empty()) {
    if ((request.of_library || module.refusal.reason == Gap::kNoPtx) && cubin.is_elf())
      module.refusal = {Gap::kUnsupportedMachineCode, patched.error};
    return;
  }
  if (module.checked.empty())
    module = {.originals = cubin.Kernels(),
              .heap_use = HeapUseOf(cubin),
              .of_library = request.of_library};
  for (instrument::KernelLayout& kernel : patched.kernels) {
    const std::string name = kernel.name;
    if (!kernel.skipped_because.empty()) {
      module.skipped.try_emplace(name,
                                 Refusal{Gap::kUnsupportedMachineCode, kernel.skipped_because});
      continue;
    }
    module.skipped.erase(name);
    module.checked[name] = std::move(kernel);
  }
  for (const auto& [name, resources] : module.originals) {
    if (is_due(name)) module.skipped.try_emplace(name, Refusal{Gap::kNotSelected});
  }
  if (module.checked.empty()) return;
  module.machine_lines = ReadSourceLines(cubin);
  built.cubin = std::move(patched.cubin);
}

}  // namespace

bool MachineCodeInstrumenter::MayApply(const ModuleRequest& request) const {
  return PatcherMayRun(request.gpu.sm);
}

void MachineCodeInstrumenter::AddChecks(const ModuleRequest& request, BuiltModule& built) const {
  CheckedModule& module = built.module;
  const bool is_rewritten = !module.checked.empty();
  const instrument::Code* original = MachineCodeOf(request);
  if (is_rewritten ? module.skipped.empty() : original == nullptr && built.cubin.empty()) return;
  const bool is_static_library =
      !request.of_library &&
      (module.refusal.reason == Gap::kNvidiaLibrary ||
       (module.refusal.reason == Gap::kNoPtx && MayBeStaticCublas(request.origin)));
  if (is_static_library && GetOptions().machine_code != MachineCode::kAll) return;
  if (!PatcherWorks(request.gpu.sm, request.device)) {
    if (!is_rewritten && module.refusal.reason == Gap::kNoPtx)
      module.refusal = {Gap::kUnsupportedMachineCode, "the patcher's self-test did not pass here"};
    return;
  }
  const auto cubin = std::make_shared<const instrument::Cubin>(
      !built.cubin.empty() ? built.cubin : Unpack(*original).value_or(""));
  if (request.may_separate && !is_rewritten) built.separable = Separated(cubin);
  if (built.separable != nullptr &&
      std::cmp_equal(built.separable->count(),
                     std::ranges::count_if(cubin->symbols(), instrument::IsKernel))) {
    module = {.heap_use = HeapUseOf(*cubin), .of_library = request.of_library};
    return;
  }
  PatchNow(*cubin, request, built);
  if (built.separable == nullptr || module.checked.empty()) return;
  // The others are unchanged in the result, so that one copy serves the driver and us.
  built.separable = std::make_shared<instrument::SeparableCubin>(
      std::make_shared<instrument::Cubin>(std::move(built.cubin)),
      [&](const std::string& name) { return built.separable->CanSeparate(name); });
}

}  // namespace cudaguard
