#include "kernels/modules/module_parts.h"

#include <algorithm>
#include <mutex>

#include "absl/strings/str_join.h"
#include "base/driver/driver.h"
#include "kernels/modules/kernel_registry.h"
#include "kernels/modules/module_store.h"

namespace cudaguard {
namespace {

constexpr uint64_t kFewestBytes = 128 << 10;
constexpr size_t kFewestKernels = 64;
// Each part compiles the slow path anew, so past this many the whole is the better buy.
constexpr size_t kMostParts = 12;

}  // namespace

std::shared_ptr<ModuleParts> ModuleParts::For(const ModuleRequest& request, bool is_library) {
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
  return std::make_shared<ModuleParts>(
      std::move(*ptx), LoadRequest{.assembler_options = absl::StrJoin(part.options, " "),
                                   .is_library = is_library,
                                   .origin = request.origin});
}

void* ModuleParts::Load(const std::string& ptx) {
  LoadRequest request = request_;
  request.image = ptx.c_str();
  request.part_of = weak_from_this();
  void* part = nullptr;
  const OwnCallScope scope;
  LoadWithChecks(request, [&](const void* cubin, void*& handle) {
    if (cubin == nullptr) return CUDA_ERROR_NOT_SUPPORTED;  // The original serves as well.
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

void* ModuleParts::Holding(const std::string& kernel) {
  const std::lock_guard lock(mutex_);
  if (const auto part = parts_.find(kernel); part != parts_.end()) return part->second;
  if (parts_.size() < kMostParts) {
    const std::string alone = ptx_.Only(kernel);
    return alone.empty() ? nullptr : parts_[kernel] = Load(alone);
  }
  const auto [whole, is_new] = parts_.try_emplace("");
  return is_new ? whole->second = Load(ptx_.whole()) : whole->second;
}

void ModuleParts::Unload() {
  const std::lock_guard lock(mutex_);
  for (const auto& [kernel, handle] : std::exchange(parts_, {})) {
    const std::shared_ptr<const LoadedModule> part = FindModule(handle);
    if (part == nullptr) continue;
    if (request_.is_library) {
      CUDAGUARD_DRIVER(cuLibraryUnload)(static_cast<CUlibrary>(handle));
    } else {
      CUDAGUARD_DRIVER(cuModuleUnload)(static_cast<CUmodule>(handle));
    }
    UnregisterModule(part.get());
  }
}

void* OwnerOfKernel(void* owner, const char* kernel) {
  const std::shared_ptr<const LoadedModule> module = FindModule(owner);
  if (module == nullptr || kernel == nullptr) return owner;
  // A program may have got a part's handle from one of its kernels.
  const std::shared_ptr<ModuleParts> parts =
      module->parts != nullptr ? module->parts : module->part_of.lock();
  void* const part = parts != nullptr ? parts->Holding(kernel) : nullptr;
  if (part == nullptr || owner == module->handle) return part != nullptr ? part : owner;
  CUmodule in_context = nullptr;
  if (CUDAGUARD_DRIVER(cuLibraryGetModule)(&in_context, static_cast<CUlibrary>(part)) !=
      CUDA_SUCCESS)
    return owner;
  RegisterAlias(in_context, part);
  return in_context;
}

}  // namespace cudaguard
