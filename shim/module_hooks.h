// The handlers of module_hooks.inc.
#pragma once

#include <cuda.h>

#include "kernels/modules/kernel_registry.h"
#include "shim/hook.h"

namespace cudaguard {

CUresult ModuleLoad(const Call& call, CUmodule* module, const char* path);
CUresult ModuleLoadData(const Call& call, CUmodule* module, const void* image);
CUresult ModuleLoadDataEx(const Call& call, CUmodule* module, const void* image, unsigned count,
                          CUjit_option* options, void** values);
CUresult ModuleUnload(const Call& call, CUmodule module);
CUresult ModuleGetFunction(const Call& call, CUfunction* function, CUmodule module,
                           const char* name);
CUresult ModuleEnumerateFunctions(const Call& call, CUfunction* functions, unsigned room,
                                  CUmodule module);
CUresult ModuleGetGlobal(const Call& call, CUdeviceptr* address, size_t* size, CUmodule module,
                         const char* name);

CUresult LibraryLoadData(const Call& call, CUlibrary* library, const void* image,
                         CUjit_option* jit_options, void** jit_values, unsigned jit_count,
                         CUlibraryOption* options, void** values, unsigned count);
CUresult LibraryLoadFromFile(const Call& call, CUlibrary* library, const char* path,
                             CUjit_option* jit_options, void** jit_values, unsigned jit_count,
                             CUlibraryOption* options, void** values, unsigned count);
CUresult LibraryUnload(const Call& call, CUlibrary library);
CUresult LibraryGetKernel(const Call& call, CUkernel* kernel, CUlibrary library, const char* name);
CUresult LibraryEnumerateKernels(const Call& call, CUkernel* kernels, unsigned room,
                                 CUlibrary library);
CUresult LibraryGetModule(const Call& call, CUmodule* module, CUlibrary library);
CUresult LibraryGetGlobal(const Call& call, CUdeviceptr* address, size_t* size, CUlibrary library,
                          const char* name);
CUresult KernelGetFunction(const Call& call, CUfunction* function, CUkernel kernel);
// These two give what the program loaded, also for a kernel that is in a part of it.
CUresult KernelGetLibrary(const Call& call, CUlibrary* library, CUkernel kernel);
CUresult FuncGetModule(const Call& call, CUmodule* module, CUfunction function);

CUresult FuncGetParamInfo(const Call& call, CUfunction function, size_t index, size_t* offset,
                          size_t* size);
CUresult KernelGetParamInfo(const Call& call, CUkernel kernel, size_t index, size_t* offset,
                            size_t* size);
template <typename Function>
CUresult GetParamCount(const Call& call, Function function, size_t* count) {
  const CUresult result = call.Forward(function, count);
  if (result == CUDA_SUCCESS && FindKernel(function).layout != nullptr) --*count;
  return result;
}
CUresult FuncGetAttribute(const Call& call, int* value, CUfunction_attribute attribute,
                          CUfunction function);
CUresult KernelGetAttribute(const Call& call, int* value, CUfunction_attribute attribute,
                            CUkernel kernel, CUdevice device);

CUresult LinkCreate(const Call& call, unsigned count, CUjit_option* options, void** values,
                    CUlinkState* link);
CUresult LinkAddData(const Call& call, CUlinkState link, CUjitInputType type, void* data,
                     size_t size, const char* name, unsigned count, CUjit_option* options,
                     void** values);
CUresult LinkAddFile(const Call& call, CUlinkState link, CUjitInputType type, const char* path,
                     unsigned count, CUjit_option* options, void** values);
CUresult LinkComplete(const Call& call, CUlinkState link, void** cubin, size_t* size);
CUresult LinkDestroy(const Call& call, CUlinkState link);

}  // namespace cudaguard
