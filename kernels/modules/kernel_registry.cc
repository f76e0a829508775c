#include "kernels/modules/kernel_registry.h"

#include <mutex>
#include <optional>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/driver/context_state.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/options.h"
#include "base/per_thread.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

struct Handle {
  std::shared_ptr<const LoadedModule> module;  // Null for one that we never saw loaded.
  std::string name;                            // Of a kernel; empty for a module or library.
  CUcontext context = nullptr;                 // Null if the handle outlives contexts.
  const Kernel* kernel = nullptr;              // Worked out on first use, as that is slow.
};

// What is forgotten when a module is unloaded.
struct ModuleEntries {
  absl::flat_hash_set<void*> handles;
  std::vector<Allocation> variables;
  std::set<CUcontext> contexts_with_all_variables;
};

struct Registry {
  Mutex mutex{LockRank::kKernelRegistry};  // Never held across a CUDA call.
  absl::flat_hash_map<void*, Handle> handles ABSL_GUARDED_BY(mutex);
  absl::flat_hash_map<const LoadedModule*, ModuleEntries> modules ABSL_GUARDED_BY(mutex);
  // Each once, so that loading a module again takes no more memory.
  std::set<Kernel> kernels ABSL_GUARDED_BY(mutex);
};

// Forgets a context's handles when it ends.
class HandlesOfContext : public ContextPart {
 public:
  explicit HandlesOfContext(ContextState& context) : context_(context.handle()) {}

  void OnDestroyed() override {
    std::vector<std::shared_ptr<const LoadedModule>> unloaded;
    auto& registry = Immortal<Registry>();
    std::unique_lock lock(registry.mutex);
    absl::erase_if(registry.handles, [&](const auto& entry) {
      const auto& [handle, meaning] = entry;
      if (meaning.context != context_) return false;
      if (meaning.module && handle == meaning.module->handle) unloaded.push_back(meaning.module);
      return true;
    });
    for (auto& [module, entries] : registry.modules) {
      entries.contexts_with_all_variables.erase(context_);
      std::erase_if(entries.variables, [&](const Allocation& variable) {
        if (variable.context == context_) Shadow().Erase(variable);
        return variable.context == context_;
      });
    }
    ++registry_version;
    lock.unlock();
    for (const auto& module : unloaded) UnregisterModule(module.get());
  }

 private:
  const CUcontext context_;
};

// The current context, as the owner of a handle.
CUcontext OwningContext() {
  const std::shared_ptr<ContextState> state = ContextState::Current();
  state->Part<HandlesOfContext>();
  return state->handle();
}

std::optional<Handle> Find(void* handle) {
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.handles.find(handle);
  return found != registry.handles.end() ? std::optional(found->second) : std::nullopt;
}

bool IsRecursive(const Handle& kernel) {
  const CheckedModule* module = kernel.module != nullptr ? kernel.module->checked : nullptr;
  return module != nullptr && module->checked.contains(kernel.name) &&
         module->checked.at(kernel.name).recursive;
}

void Add(void* handle, Handle meaning) {
  if (IsRecursive(meaning)) any_recursive_kernel = true;
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  const auto [entry, is_new] = registry.handles.try_emplace(handle);
  if (!is_new && entry->second.module == meaning.module && entry->second.name == meaning.name) {
    if (meaning.kernel != nullptr) entry->second.kernel = meaning.kernel;
    return;
  }
  registry.modules[meaning.module.get()].handles.insert(handle);
  entry->second = std::move(meaning);
  if (!is_new) ++registry_version;
}

std::vector<std::shared_ptr<const LoadedModule>> LibrariesThatCheck(const std::string& kernel) {
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  std::vector<std::shared_ptr<const LoadedModule>> libraries;
  for (const auto& [module, entries] : registry.modules) {
    if (module == nullptr || !module->is_library || module->checked == nullptr) continue;
    const auto entry = registry.handles.find(module->handle);
    if (entry != registry.handles.end() && module->checked->checked.contains(kernel)) {
      libraries.push_back(entry->second.module);
    }
  }
  return libraries;
}

// The name is empty if even the driver cannot tell.
Handle AskDriver(void* handle) {
  const char* name = nullptr;
  const auto function = static_cast<CUfunction>(handle);
  if (CUDAGUARD_DRIVER(cuFuncGetName)(&name, function) == CUDA_SUCCESS) {
    CUmodule module = nullptr;
    CUDAGUARD_DRIVER(cuFuncGetModule)(&module, function);
    Handle found{FindModule(module), name, OwningContext()};
    if (found.module != nullptr || module == nullptr) return found;
    for (const auto& library : LibrariesThatCheck(name)) {
      CUmodule candidate = nullptr;
      CUDAGUARD_DRIVER(cuLibraryGetModule)(&candidate, static_cast<CUlibrary>(library->handle));
      if (candidate == module) found.module = library;
    }
    return found;
  }
  const auto kernel = static_cast<CUkernel>(handle);
  if (CUDAGUARD_DRIVER(cuKernelGetName)(&name, kernel) != CUDA_SUCCESS) return {};
  CUlibrary library = nullptr;
  CUDAGUARD_DRIVER(cuKernelGetLibrary)(&library, kernel);
  return {FindModule(library), name};
}

std::vector<Kernel::Parameter> AskDriverForParameters(void* handle) {
  const char* name = nullptr;
  const auto function = static_cast<CUfunction>(handle);
  const bool is_function = CUDAGUARD_DRIVER(cuFuncGetName)(&name, function) == CUDA_SUCCESS;
  std::vector<Kernel::Parameter> parameters;
  for (size_t index = 0, offset = 0, size = 0;; ++index) {
    const CUresult result =
        is_function ? CUDAGUARD_DRIVER(cuFuncGetParamInfo)(function, index, &offset, &size)
                    : CUDAGUARD_DRIVER(cuKernelGetParamInfo)(static_cast<CUkernel>(handle), index,
                                                             &offset, &size);
    if (result != CUDA_SUCCESS) return parameters;
    parameters.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(size)});
  }
}

Refusal WhyUnchanged(const LoadedModule* module, const std::string& name) {
  if (module == nullptr) {
    return {GetOptions().inline_checks ? Gap::kNotSeenLoading : Gap::kSwitchedOff};
  }
  if (module->checked == nullptr) return module->refusal;
  const auto skipped = module->checked->skipped.find(name);
  if (skipped != module->checked->skipped.end()) return skipped->second;
  return {module->parts != nullptr ? Gap::kLargeModule : Gap::kNoPtx};
}

using HeapUse = CheckedModule::HeapUse;

HeapUse Hidden(HeapUse use) { return use == HeapUse::kNone ? use : HeapUse::kHidden; }

Kernel Describe(void* handle, const LoadedModule* module, const std::string& name) {
  const CheckedModule* checked = module != nullptr ? module->checked : nullptr;
  if (checked != nullptr && checked->checked.contains(name)) {
    const instrument::KernelLayout& layout = checked->checked.at(name);
    const bool partial = layout.coverage() == Coverage::kPartial;
    return {name,
            layout.parameters,
            checked,
            &layout,
            partial ? &PartialChecksCounter(name) : nullptr,
            layout.patches || layout.calls_unchecked_code ? Hidden(checked->heap_use)
                                                          : checked->heap_use};
  }
  const Refusal refusal = WhyUnchanged(module, name);
  return {.name = name.empty() ? "(unnamed kernel)" : name,
          .parameters = AskDriverForParameters(handle),
          .gap = module != nullptr ? &RefusalCounter(refusal, name, module->origin)
                                   : &RefusalCounter(refusal, "", ""),
          .heap_use = checked != nullptr                      ? Hidden(checked->heap_use)
                      : refusal.reason == Gap::kNvidiaLibrary ? HeapUse::kNone
                                                              : HeapUse::kHidden};
}

const Kernel* FindOrDescribe(void* handle) {
  std::optional<Handle> found = Find(handle);
  if (found && found->kernel != nullptr) return found->kernel;
  if (!found || found->name.empty()) found = AskDriver(handle);
  Kernel kernel = Describe(handle, found->module.get(), found->name);
  {
    auto& registry = Immortal<Registry>();
    const std::lock_guard lock(registry.mutex);
    found->kernel = &*registry.kernels.insert(std::move(kernel)).first;
  }
  Add(handle, *found);
  return found->kernel;
}

}  // namespace

void RegisterModule(std::shared_ptr<const LoadedModule> module) {
  void* const handle = module->handle;
  const CUcontext context = module->is_library ? nullptr : OwningContext();
  Add(handle, {.module = std::move(module), .context = context});
}

std::shared_ptr<const LoadedModule> FindModule(void* handle) {
  return Find(handle).value_or(Handle()).module;
}

void UnregisterModule(const LoadedModule* module) {
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  // A handle that we could not trace to its module may have been this one's.
  for (const LoadedModule* owner : {module, static_cast<const LoadedModule*>(nullptr)}) {
    const auto entry = registry.modules.extract(owner);
    if (entry.empty()) continue;
    for (void* handle : entry.mapped().handles) {
      // Another thread may already have been given the same handle for something else.
      const auto found = registry.handles.find(handle);
      if (found != registry.handles.end() && found->second.module.get() == owner) {
        registry.handles.erase(found);
      }
    }
    for (const Allocation& variable : entry.mapped().variables) Shadow().Erase(variable);
  }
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
  meaning->context = OwningContext();
  Add(handle, std::move(*meaning));
}

void RegisterVariable(void* owner, uint64_t address, uint64_t size, const char* api) {
  const std::shared_ptr<const LoadedModule> module = FindModule(owner);
  if (module == nullptr || module->refusal.reason == Gap::kNvidiaLibrary || size == 0) return;
  if (module->checked != nullptr && module->checked->of_library) return;
  const std::optional<Allocation> known = Shadow().FindOuter(address);
  if (known && !known->freed() && known->address == address && known->size == size) return;
  Allocation variable = NewAllocation(address, size, MemoryKind::kModuleGlobal, api);
  variable.context = OwningContext();
  Shadow().Insert(variable);
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  const auto entry = registry.modules.find(module.get());
  if (entry != registry.modules.end()) entry->second.variables.push_back(variable);
}

const Kernel& FindKernel(void* handle) {
  return *PerThread<VersionedCache<void*, const Kernel*>>().Get(
      registry_version, handle, [&] { return FindOrDescribe(handle); });
}

void RegisterVariablesBeside(void* kernel) {
  const std::shared_ptr<const LoadedModule> module = FindModule(kernel);
  if (module == nullptr || module->checked->globals.empty()) return;
  const CUcontext context = OwningContext();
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

}  // namespace cudaguard
