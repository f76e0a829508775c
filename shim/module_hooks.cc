#include "shim/module_hooks.h"

#include <algorithm>
#include <span>

#include "base/driver/driver.h"
#include "base/options.h"
#include "kernels/modules/jit_options.h"
#include "kernels/modules/kernel_registry.h"
#include "kernels/modules/module_loader.h"
#include "kernels/modules/module_parts.h"
#include "kernels/modules/program_links.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

// `load` takes the checked cubin, or null for the program's own image.
template <typename Handle>
CUresult Load(Handle* handle, LoadRequest request, absl::FunctionRef<CUresult(const void*)> load) {
  if (handle == nullptr || (request.image == nullptr && request.path == nullptr)) {
    return load(nullptr);
  }
  request.is_library = std::is_same_v<Handle, CUlibrary>;
  return LoadWithChecks(request, [&](const void* cubin, void*& loaded) {
    const CUresult result = load(cubin);
    if (result == CUDA_SUCCESS) loaded = *handle;
    return result;
  });
}

template <typename Handle>
CUresult Unload(const Call& call, Handle handle) {
  const std::shared_ptr<const LoadedModule> module = FindModule(handle);
  const CUresult result = call.Forward(handle);
  if (result != CUDA_SUCCESS) return result;
  if (module != nullptr && module->parts != nullptr) module->parts->Unload();
  UnregisterModule(module.get());
  return result;
}

template <typename Function, typename Owner>
CUresult GetFunction(const Call& call, Function* function, Owner owner, const char* name) {
  owner = static_cast<Owner>(OwnerOfKernel(owner, name));
  const CUresult result = call.Forward(function, owner, name);
  if (result == CUDA_SUCCESS) RegisterKernel(*function, owner, name);
  return result;
}

// `get` is the driver's function that looks one of them up by name.
template <typename Function, typename Owner, typename Count, typename GetName, typename Get>
CUresult Enumerate(const Call& call, Function* functions, unsigned room, Owner owner,
                   Count count_of, GetName name_of, Get get) {
  const CUresult result = call.Forward(functions, room, owner);
  unsigned count = 0;
  if (result != CUDA_SUCCESS || functions == nullptr || count_of(&count, owner) != CUDA_SUCCESS)
    return result;
  for (Function& function : std::span(functions, std::min(count, room))) {
    const char* name = nullptr;
    name_of(&name, function);
    const auto part = static_cast<Owner>(OwnerOfKernel(owner, name));
    if (Function checked = nullptr; part != owner && get(&checked, part, name) == CUDA_SUCCESS)
      RegisterKernel(function = checked, part, name);
  }
  return result;
}

template <typename Alias, typename Original>
CUresult GetAlias(const Call& call, Alias* alias, Original original) {
  const CUresult result = call.Forward(alias, original);
  if (result == CUDA_SUCCESS) RegisterAlias(*alias, original);
  return result;
}

template <typename Owner>
CUresult GetGlobal(const Call& call, CUdeviceptr* address, size_t* size, Owner owner,
                   const char* name) {
  if (address == nullptr) return call.Forward(address, size, owner, name);
  size_t unasked = 0;
  if (size == nullptr) size = &unasked;
  const CUresult result = call.Forward(address, size, owner, name);
  if (result == CUDA_SUCCESS) RegisterVariable(owner, *address, *size, call.api);
  return result;
}

// Programs count a kernel's parameters by asking until this fails, so ours must not show.
template <typename Function>
CUresult GetParamInfo(const Call& call, Function function, size_t index, size_t* offset,
                      size_t* size) {
  const instrument::KernelLayout* layout = FindKernel(function).layout;
  const bool ours = layout != nullptr && index == layout->parameters.size();
  return call.Forward(function, ours ? index + 1 : index, offset, size);
}

// Autotuners drop a kernel that seems to spill registers, so these two are the original's.
template <typename Function, typename... Device>
CUresult GetAttribute(const Call& call, int* value, CUfunction_attribute attribute,
                      Function function, Device... device) {
  const CUresult result = call.Forward(value, attribute, function, device...);
  const bool registers = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS;
  if (result != CUDA_SUCCESS || (!registers && attribute != CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES))
    return result;
  if (const Kernel& kernel = FindKernel(function); kernel.layout != nullptr) {
    const instrument::KernelResources& original = kernel.module->originals.at(kernel.layout->name);
    *value = static_cast<int>(registers ? original.registers : original.stack_bytes);
  }
  return result;
}

}  // namespace

CUresult ModuleLoad(const Call& call, CUmodule* module, const char* path) {
  return Load(module, {.path = path}, [&](const void* cubin) {
    return cubin ? CUDAGUARD_DRIVER(cuModuleLoadData)(module, cubin) : call.Forward(module, path);
  });
}

CUresult ModuleLoadData(const Call& call, CUmodule* module, const void* image) {
  return Load(module, {.image = image}, [&](const void* cubin) {
    return cubin ? CUDAGUARD_DRIVER(cuModuleLoadData)(module, cubin) : call.Forward(module, image);
  });
}

CUresult ModuleLoadDataEx(const Call& call, CUmodule* module, const void* image, unsigned count,
                          CUjit_option* options, void** values) {
  return Load(module,
              {.image = image, .assembler_options = AssemblerOptionsFor(count, options, values)},
              [&](const void* cubin) {
                return call.Forward(module, cubin ? cubin : image, count, options, values);
              });
}

CUresult ModuleUnload(const Call& call, CUmodule module) { return Unload(call, module); }

CUresult ModuleGetFunction(const Call& call, CUfunction* function, CUmodule module,
                           const char* name) {
  return GetFunction(call, function, module, name);
}

CUresult ModuleEnumerateFunctions(const Call& call, CUfunction* functions, unsigned room,
                                  CUmodule module) {
  return Enumerate(call, functions, room, module, CUDAGUARD_DRIVER(cuModuleGetFunctionCount),
                   CUDAGUARD_DRIVER(cuFuncGetName), CUDAGUARD_DRIVER(cuModuleGetFunction));
}

CUresult ModuleGetGlobal(const Call& call, CUdeviceptr* address, size_t* size, CUmodule module,
                         const char* name) {
  return GetGlobal(call, address, size, module, name);
}

CUresult LibraryLoadData(const Call& call, CUlibrary* library, const void* image,
                         CUjit_option* jit_options, void** jit_values, unsigned jit_count,
                         CUlibraryOption* options, void** values, unsigned count) {
  const std::string words = AssemblerOptionsFor(jit_count, jit_options, jit_values);
  return Load(library, {.image = image, .assembler_options = words}, [&](const void* cubin) {
    return call.Forward(library, cubin ? cubin : image, jit_options, jit_values, jit_count, options,
                        values, count);
  });
}

CUresult LibraryLoadFromFile(const Call& call, CUlibrary* library, const char* path,
                             CUjit_option* jit_options, void** jit_values, unsigned jit_count,
                             CUlibraryOption* options, void** values, unsigned count) {
  const std::string words = AssemblerOptionsFor(jit_count, jit_options, jit_values);
  return Load(library, {.path = path, .assembler_options = words}, [&](const void* cubin) {
    if (cubin == nullptr) {
      return call.Forward(library, path, jit_options, jit_values, jit_count, options, values,
                          count);
    }
    return CUDAGUARD_DRIVER(cuLibraryLoadData)(library, cubin, jit_options, jit_values, jit_count,
                                               options, values, count);
  });
}

CUresult LibraryUnload(const Call& call, CUlibrary library) { return Unload(call, library); }

CUresult LibraryGetKernel(const Call& call, CUkernel* kernel, CUlibrary library, const char* name) {
  return GetFunction(call, kernel, library, name);
}

CUresult LibraryEnumerateKernels(const Call& call, CUkernel* kernels, unsigned room,
                                 CUlibrary library) {
  return Enumerate(call, kernels, room, library, CUDAGUARD_DRIVER(cuLibraryGetKernelCount),
                   CUDAGUARD_DRIVER(cuKernelGetName), CUDAGUARD_DRIVER(cuLibraryGetKernel));
}

CUresult LibraryGetModule(const Call& call, CUmodule* module, CUlibrary library) {
  return GetAlias(call, module, library);
}

CUresult LibraryGetGlobal(const Call& call, CUdeviceptr* address, size_t* size, CUlibrary library,
                          const char* name) {
  return GetGlobal(call, address, size, library, name);
}

CUresult KernelGetFunction(const Call& call, CUfunction* function, CUkernel kernel) {
  return GetAlias(call, function, kernel);
}

CUresult KernelGetLibrary(const Call& call, CUlibrary* library, CUkernel kernel) {
  const CUresult result = call.Forward(library, kernel);
  const std::shared_ptr<const LoadedModule> whole = WholeModuleOf(kernel);
  if (result == CUDA_SUCCESS && whole != nullptr) *library = static_cast<CUlibrary>(whole->handle);
  return result;
}

CUresult FuncGetModule(const Call& call, CUmodule* module, CUfunction function) {
  const CUresult result = call.Forward(module, function);
  const std::shared_ptr<const LoadedModule> whole = WholeModuleOf(function);
  if (result != CUDA_SUCCESS || whole == nullptr) return result;
  if (!whole->is_library) {
    *module = static_cast<CUmodule>(whole->handle);
  } else if (CUDAGUARD_DRIVER(cuLibraryGetModule)(module, static_cast<CUlibrary>(whole->handle)) ==
             CUDA_SUCCESS) {
    RegisterAlias(*module, whole->handle);
  }
  return result;
}

CUresult FuncGetParamInfo(const Call& call, CUfunction function, size_t index, size_t* offset,
                          size_t* size) {
  return GetParamInfo(call, function, index, offset, size);
}

CUresult KernelGetParamInfo(const Call& call, CUkernel kernel, size_t index, size_t* offset,
                            size_t* size) {
  return GetParamInfo(call, kernel, index, offset, size);
}

CUresult FuncGetAttribute(const Call& call, int* value, CUfunction_attribute attribute,
                          CUfunction function) {
  return GetAttribute(call, value, attribute, function);
}

CUresult KernelGetAttribute(const Call& call, int* value, CUfunction_attribute attribute,
                            CUkernel kernel, CUdevice device) {
  return GetAttribute(call, value, attribute, kernel, device);
}

CUresult LinkCreate(const Call& call, unsigned count, CUjit_option* options, void** values,
                    CUlinkState* link) {
  std::string words = AssemblerOptionsFor(count, options, values);
  const CUresult result = call.Forward(count, options, values, link);
  // NVIDIA's libraries link kernels of their own, which may be loaded from another stack later.
  if (result == CUDA_SUCCESS && GetOptions().inline_checks &&
      !PassesThroughNvidiaLibrary(CaptureStack())) {
    NoteLinkCreated(*link, std::move(words));
  }
  return result;
}

CUresult LinkAddData(const Call& call, CUlinkState link, CUjitInputType type, void* data,
                     size_t size, const char* name, unsigned count, CUjit_option* options,
                     void** values) {
  std::string words = AssemblerOptionsFor(count, options, values);
  const CUresult result = call.Forward(link, type, data, size, name, count, options, values);
  if (result == CUDA_SUCCESS) {
    NoteLinkInput(link, {std::string(static_cast<const char*>(data), size), std::move(words)});
  }
  return result;
}

CUresult LinkAddFile(const Call& call, CUlinkState link, CUjitInputType type, const char* path,
                     unsigned count, CUjit_option* options, void** values) {
  std::string words = AssemblerOptionsFor(count, options, values);
  const CUresult result = call.Forward(link, type, path, count, options, values);
  if (result != CUDA_SUCCESS) return result;
  if (std::optional<std::string> bytes = ReadCodeFile(path)) {
    NoteLinkInput(link, {std::move(*bytes), std::move(words)});
  } else {
    NoteLinkDestroyed(link);
  }
  return result;
}

CUresult LinkComplete(const Call& call, CUlinkState link, void** cubin, size_t* size) {
  const CUresult result = call.Forward(link, cubin, size);
  if (result == CUDA_SUCCESS && cubin != nullptr) NoteLinkComplete(link, *cubin);
  return result;
}

CUresult LinkDestroy(const Call& call, CUlinkState link) {
  NoteLinkDestroyed(link);
  return call.Forward(link);
}

}  // namespace cudaguard
