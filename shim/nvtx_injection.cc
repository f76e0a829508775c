#include "frameworks/nvtx_memory.h"

// NVTX calls this once for each extension in each module that uses it.
extern "C" int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t* module) {
  return cudaguard::ServeNvtxExtension(module) ? 1 : 0;
}
