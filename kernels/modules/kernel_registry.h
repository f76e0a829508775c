// Knows which kernel and which module each of the driver's handles stands for. Thread-safe.
//
// A checked kernel takes one more parameter, so launching one unrecognised would crash. Handles
// that came by a route without a hook are therefore traced back through the driver.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "kernels/modules/checked_module.h"
#include "shadow/allocation.h"

namespace cudaguard {

class ModuleParts;

// A CUmodule or CUlibrary that is loaded.
struct LoadedModule {
  const CheckedModule* checked = nullptr;    // Never destroyed. Null if the original was loaded.
  Refusal refusal;                           // Why it was.
  std::string origin;                        // The binary or file it came from, if known.
  std::shared_ptr<const std::string> cubin;  // The driver may read it until the unload.
  void* handle = nullptr;
  bool is_library = false;
  bool of_library = false;             // One of NVIDIA's.
  std::shared_ptr<ModuleParts> parts;  // Set if kernels of it are checked in modules of their own.
  std::weak_ptr<const LoadedModule> part_of;
};

// Never destroyed, as records of its launches outlive an unload.
struct Kernel {
  using Parameter = instrument::KernelLayout::Parameter;

  std::string name;                   // Mangled.
  std::vector<Parameter> parameters;  // Without the one that checks add.
  const CheckedModule* module = nullptr;
  const instrument::KernelLayout* layout = nullptr;  // Null if it runs unchanged.
  // Counts its launches if they have no checks, or only some; else null.
  std::atomic<uint64_t>* gap = nullptr;
  // Whether it may call malloc or free, and whether its checks would see that.
  CheckedModule::HeapUse heap_use = CheckedModule::HeapUse::kNone;

  auto operator<=>(const Kernel&) const = default;  // NOLINT(modernize-use-nullptr)
};

void RegisterModule(std::shared_ptr<const LoadedModule> module);
// Takes a CUmodule or CUlibrary, or a library's CUmodule. Null if unknown.
std::shared_ptr<const LoadedModule> FindModule(void* handle);
// Forgets its kernels and variables too. Null stands for a module that we never saw loaded.
void UnregisterModule(const LoadedModule* module);

// `handle` is the kernel `name` of the module or library `owner`.
void RegisterKernel(void* handle, void* owner, const char* name);
// `handle` stands, in the current context, for the library or CUkernel `original`.
void RegisterAlias(void* handle, void* original);
// Puts a variable of `owner` into the shadow table.
void RegisterVariable(void* owner, uint64_t address, uint64_t size, const char* api);

// Takes a CUfunction or CUkernel. Takes no lock for one that this thread has asked about before.
const Kernel& FindKernel(void* handle);

// Registers all variables of that kernel's module, once for each context.
void RegisterVariablesBeside(void* kernel);

// Set once the program has asked for a checked kernel whose stack has no static bound.
inline std::atomic<bool> any_recursive_kernel{false};

// Changes whenever a handle may have come to mean something else.
inline std::atomic<uint64_t> registry_version{1};

}  // namespace cudaguard
