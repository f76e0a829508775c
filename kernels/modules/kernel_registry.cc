#include "kernels/modules/kernel_registry.h"

#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>

#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/options.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

struct Handle {
  std::shared_ptr<const LoadedModule> module;
  std::string kernel;                  // Empty for a module or library.
  CUcontext context = nullptr;         // Null if the handle outlives contexts.
  std::optional<KernelChecks> checks;  // Worked out on first use, as wording a gap is slow.
};

// What goes when a module does.
struct Belongings {
  std::set<void*> handles;
  std::vector<Allocation> variables;
  std::set<CUcontext> contexts_with_all_variables;
};

// `mutex` is never held across a CUDA call.
struct Registry {
  Mutex mutex{LockRank::kKernelRegistry};
  std::unordered_map<void*, Handle> handles;
  std::unordered_map<const LoadedModule*, Belongings> modules;
};

std::optional<Handle> Find(void* handle) {
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.handles.find(handle);
  return found != registry.handles.end() ? std::optional(found->second) : std::nullopt;
}

void Add(void* handle, Handle meaning) {
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  Handle& entry = registry.handles[handle];
  if (entry.module == meaning.module && entry.kernel == meaning.kernel) {
    if (meaning.checks) entry.checks = meaning.checks;
    return;
  }
  registry.modules[meaning.module.get()].handles.insert(handle);
  entry = std::move(meaning);
  ++registry_version;
}

std::vector<std::shared_ptr<const LoadedModule>> LibrariesThatCheck(const std::string& kernel) {
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  std::vector<std::shared_ptr<const LoadedModule>> libraries;
  for (const auto& [module, belongings] : registry.modules) {
    const auto entry = registry.handles.find(module->handle);
    if (module->is_library && module->checked != nullptr && entry != registry.handles.end() &&
        module->checked->checked.contains(kernel)) {
      libraries.push_back(entry->second.module);
    }
  }
  return libraries;
}

// The module is null if even the driver cannot tell.
Handle AskDriver(void* handle) {
  const char* name = nullptr;
  CUmodule module = nullptr;
  const auto function = static_cast<CUfunction>(handle);
  if (CUDAGUARD_DRIVER(cuFuncGetModule)(&module, function) == CUDA_SUCCESS &&
      CUDAGUARD_DRIVER(cuFuncGetName)(&name, function) == CUDA_SUCCESS) {
    Handle found{FindModule(module), name, CurrentContext()};
    if (found.module != nullptr) return found;
    for (const auto& library : LibrariesThatCheck(name)) {
      CUmodule candidate = nullptr;
      CUDAGUARD_DRIVER(cuLibraryGetModule)(&candidate, static_cast<CUlibrary>(library->handle));
      if (candidate == module) found.module = library;
    }
    return found;
  }
  CUlibrary library = nullptr;
  const auto kernel = static_cast<CUkernel>(handle);
  if (CUDAGUARD_DRIVER(cuKernelGetLibrary)(&library, kernel) == CUDA_SUCCESS &&
      CUDAGUARD_DRIVER(cuKernelGetName)(&name, kernel) == CUDA_SUCCESS) {
    return {FindModule(library), name};
  }
  return {};
}

KernelChecks ChecksOf(const LoadedModule& module, const std::string& name) {
  const CheckedModule* checked = module.checked;
  if (checked == nullptr) return {.gap = &RefusalCounter(module.refusal, name, module.origin)};
  if (const auto entry = checked->checked.find(name); entry != checked->checked.end()) {
    const bool partial = entry->second.unchecked_instructions != 0;
    return {checked, &entry->second, partial ? &PartialChecksCounter(name) : nullptr};
  }
  const auto skipped = checked->skipped.find(name);
  const Refusal refusal =
      skipped != checked->skipped.end() ? skipped->second : Refusal{Gap::kNoPtx};
  return {.gap = &RefusalCounter(refusal, name, module.origin)};
}

}  // namespace

void RegisterModule(std::shared_ptr<const LoadedModule> module) {
  void* const handle = module->handle;
  const CUcontext context = module->is_library ? nullptr : CurrentContext();
  Add(handle, {.module = std::move(module), .context = context});
}

std::shared_ptr<const LoadedModule> FindModule(void* handle) {
  return Find(handle).value_or(Handle()).module;
}

void UnregisterModule(const LoadedModule& module) {
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  const auto entry = registry.modules.extract(&module);
  if (entry.empty()) return;
  for (void* handle : entry.mapped().handles) {
    // Another thread may already have been given the same handle for something else.
    const auto found = registry.handles.find(handle);
    if (found != registry.handles.end() && found->second.module.get() == &module) {
      registry.handles.erase(found);
    }
  }
  for (const Allocation& variable : entry.mapped().variables) Shadow().Erase(variable);
  ++registry_version;
}

void RegisterKernel(void* handle, void* owner, const char* name) {
  if (std::optional<Handle> meaning = Find(owner)) {
    Add(handle, {std::move(meaning->module), name, meaning->context});
  }
}

void RegisterAlias(void* handle, void* original) {
  std::optional<Handle> meaning = Find(original);
  if (!meaning || handle == original) return;
  meaning->context = CurrentContext();
  Add(handle, std::move(*meaning));
}

void RegisterVariable(void* owner, uint64_t address, uint64_t size, const char* api) {
  const std::shared_ptr<const LoadedModule> module = FindModule(owner);
  if (module == nullptr || module->refusal.reason == Gap::kNvidiaLibrary || size == 0) return;
  const std::optional<Allocation> known = Shadow().FindOuter(address);
  if (known && !known->freed() && known->address == address && known->size == size) return;
  const Allocation variable = NewAllocation(address, size, MemoryKind::kModuleGlobal, api);
  Shadow().Insert(variable);
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  const auto entry = registry.modules.find(module.get());
  if (entry != registry.modules.end()) entry->second.variables.push_back(variable);
}

KernelChecks FindKernel(void* handle) {
  auto& registry = Immortal<Registry>();
  {
    const std::lock_guard lock(registry.mutex);
    const auto known = registry.handles.find(handle);
    if (known != registry.handles.end() && known->second.checks) return *known->second.checks;
  }
  std::optional<Handle> found = Find(handle);
  if (!found || found->kernel.empty()) found = AskDriver(handle);
  if (found->module == nullptr) {
    const bool on = GetOptions().inline_checks;
    return {.gap = &RefusalCounter({on ? Gap::kNotSeenLoading : Gap::kSwitchedOff}, "", "")};
  }
  found->checks = ChecksOf(*found->module, found->kernel);
  Add(handle, *found);
  return *found->checks;
}

void RegisterVariablesBeside(void* kernel) {
  const std::shared_ptr<const LoadedModule> module = FindModule(kernel);
  if (module == nullptr || module->checked->globals.empty()) return;
  const CUcontext context = CurrentContext();
  {
    auto& registry = Immortal<Registry>();
    const std::lock_guard lock(registry.mutex);
    if (!registry.modules[module.get()].contexts_with_all_variables.insert(context).second) return;
  }
  const OwnCallScope scope;
  for (const std::string& name : module->checked->globals) {
    CUdeviceptr address = 0;
    size_t size = 0;
    const CUresult result =
        module->is_library
            ? CUDAGUARD_DRIVER(cuLibraryGetGlobal)(
                  &address, &size, static_cast<CUlibrary>(module->handle), name.c_str())
            : CUDAGUARD_DRIVER(cuModuleGetGlobal)(
                  &address, &size, static_cast<CUmodule>(module->handle), name.c_str());
    if (result == CUDA_SUCCESS) RegisterVariable(module->handle, address, size, "its module");
  }
}

void ForgetHandles(CUcontext context) {
  std::vector<std::shared_ptr<const LoadedModule>> unloaded;
  {
    auto& registry = Immortal<Registry>();
    const std::lock_guard lock(registry.mutex);
    std::erase_if(registry.handles, [&](const auto& entry) {
      const auto& [handle, meaning] = entry;
      if (meaning.context != context) return false;
      if (handle == meaning.module->handle) unloaded.push_back(meaning.module);
      return true;
    });
    for (auto& [module, belongings] : registry.modules) {
      belongings.contexts_with_all_variables.erase(context);
      std::erase_if(belongings.variables, [&](const Allocation& variable) {
        if (variable.context == context) Shadow().Erase(variable);
        return variable.context == context;
      });
    }
    ++registry_version;
  }
  for (const auto& module : unloaded) UnregisterModule(*module);
}

}  // namespace cudaguard
