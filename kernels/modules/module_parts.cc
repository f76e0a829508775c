#include "kernels/modules/module_parts.h"

#include <algorithm>
#include <mutex>

#include "absl/strings/str_join.h"
#include "base/driver/driver.h"
#include "instrument/ptx/separable.h"
#include "kernels/modules/kernel_registry.h"
#include "kernels/modules/module_loader.h"
#include "kernels/modules/module_store.h"

namespace cudaguard {
namespace {

constexpr uint64_t kFewestBytes = 128 << 10;
constexpr size_t kFewestKernels = 64;
// Past this many parts, one with all kernels is the better buy. That is made in parallel, and each
// part of PTX compiles the slow path anew.
constexpr size_t kMostPtxParts = 12, kMostCubinParts = 64;

}  // namespace

std::shared_ptr<ModuleParts> ModuleParts::OfPtx(const ModuleRequest& request) {
  const auto is_large = [](const instrument::Code& code) {
    return code.unpacked_size >= kFewestBytes;
  };
  if (request.of_library || std::ranges::none_of(request.image.program, is_large) ||
      !MayHaveSources(request.image, request.gpu) || IsStored(request))
    return nullptr;
  std::optional<instrument::Sources> sources = FindSources(request.image, request.gpu);
  if (!sources || sources->relocatable || sources->parts.front().unoptimised ||
      instrument::Cubin(sources->original).Kernels().size() < kFewestKernels)
    return nullptr;
  instrument::SourcePart& part = sources->parts.front();
  std::optional<instrument::SeparablePtx> ptx = instrument::SeparablePtx::From(std::move(part.ptx));
  if (!ptx) return nullptr;
  return std::make_shared<ModuleParts>(std::make_shared<instrument::SeparablePtx>(std::move(*ptx)),
                                       absl::StrJoin(part.options, " "));
}

ModuleParts::ModuleParts(std::shared_ptr<const instrument::SeparableModule> source,
                         std::optional<std::string> assembler_options)
    : source_(std::move(source)),
      assembler_options_(std::move(assembler_options)),
      context_(CurrentContext()) {}

void* ModuleParts::Load(const std::shared_ptr<const LoadedModule>& whole,
                        const std::string& image) {
  if (image.empty()) return nullptr;
  const LoadRequest request{.image = image.c_str(),
                            .assembler_options = assembler_options_.value_or(""),
                            .is_library = whole->is_library,
                            .part_of = whole};
  void* part = nullptr;
  const OwnCallScope scope(whole->is_library ? nullptr : context_);
  LoadWithChecks(request, [&](const void* checked, void*& handle) {
    // Machine code is loaded even without checks, so that its launches count under the true reason.
    if (checked == nullptr && assembler_options_) return CUDA_ERROR_NOT_SUPPORTED;
    const void* const cubin = checked != nullptr ? checked : request.image;
    const CUresult result =
        request.is_library
            ? CUDAGUARD_DRIVER(cuLibraryLoadData)(reinterpret_cast<CUlibrary*>(&handle), cubin,
                                                  nullptr, nullptr, 0, nullptr, nullptr, 0)
            : CUDAGUARD_DRIVER(cuModuleLoadData)(reinterpret_cast<CUmodule*>(&handle), cubin);
    if (result == CUDA_SUCCESS) part = handle;
    return result;
  });
  return part;
}

void* ModuleParts::Holding(const std::shared_ptr<const LoadedModule>& whole,
                           const std::string& kernel) {
  if (!source_->CanSeparate(kernel)) return nullptr;
  const std::lock_guard lock(mutex_);
  if (const auto part = parts_.find(kernel); part != parts_.end()) return part->second;
  if (parts_.size() < (assembler_options_ ? kMostPtxParts : kMostCubinParts))
    return parts_[kernel] = Load(whole, source_->Only(kernel));
  const auto [all, is_new] = parts_.try_emplace("");
  return is_new ? all->second = Load(whole, source_->All()) : all->second;
}

void ModuleParts::Unload() {
  const std::lock_guard lock(mutex_);
  for (const auto& [kernel, handle] : std::exchange(parts_, {})) {
    const std::shared_ptr<const LoadedModule> part = FindModule(handle);
    if (part == nullptr) continue;
    if (part->is_library) {
      CUDAGUARD_DRIVER(cuLibraryUnload)(static_cast<CUlibrary>(handle));
    } else {
      CUDAGUARD_DRIVER(cuModuleUnload)(static_cast<CUmodule>(handle));
    }
    UnregisterModule(part.get());
  }
}

void* OwnerOfKernel(void* owner, const char* kernel) {
  const std::shared_ptr<const LoadedModule> module = FindModule(owner);
  if (module == nullptr || module->parts == nullptr || kernel == nullptr) return owner;
  void* const part = module->parts->Holding(module, kernel);
  if (part == nullptr || owner == module->handle) return part != nullptr ? part : owner;
  CUmodule in_context = nullptr;
  if (CUDAGUARD_DRIVER(cuLibraryGetModule)(&in_context, static_cast<CUlibrary>(part)) !=
      CUDA_SUCCESS)
    return owner;
  RegisterAlias(in_context, part);
  return in_context;
}

std::shared_ptr<const LoadedModule> WholeModuleOf(void* kernel) {
  const std::shared_ptr<const LoadedModule> part = FindModule(kernel);
  return part != nullptr ? part->part_of.lock() : nullptr;
}

}  // namespace cudaguard
