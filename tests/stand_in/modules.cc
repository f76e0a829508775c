// Modules. Whatever the image, each holds two kernels that take (CUdeviceptr base, int64_t offset):
// `store` writes the byte 0xff there and `load` reads a byte. Either faults on unmapped memory.
// A cubin is taken to be tests/kernels/programs/touch.cu with inline checks added.
#include <cstdlib>
#include <cstring>

#include "tests/stand_in/driver_state.h"
#include "tests/stand_in/inline_check.h"

struct CUmod_st {
  bool checked;
};

using namespace stand_in;

namespace {

void Touch(void** parameters, bool write, bool checked) {
  if (const char* error = std::getenv("STAND_IN_FAULT")) {
    Driver().fault = static_cast<CUresult>(std::atoi(error));
    return;
  }
  const uint64_t base = *static_cast<uint64_t*>(parameters[0]);
  const uint64_t address = base + *static_cast<uint64_t*>(parameters[1]);
  const uint32_t site = write ? 0 : 1;
  if (checked && !CheckAccess(*static_cast<CheckParameter*>(parameters[2]), site, base, address)) {
    return;
  }
  const auto* found = FindRange(address);
  if (found == nullptr ||
      (found->second.is_mapping && !found->second.accessible.contains(Current()->device))) {
    Driver().fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  } else if (write) {
    *reinterpret_cast<uint8_t*>(address) = 0xff;
  }
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  STAND_IN_ENTER();
  *module = new CUmod_st{std::strncmp(static_cast<const char*>(image), "\177ELF", 4) == 0};
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  STAND_IN_ENTER();
  const bool write = std::strcmp(name, "store") == 0;
  if (!write && std::strcmp(name, "load") != 0) return CUDA_ERROR_NOT_FOUND;
  *function = new CUfunc_st{name, {8, 8}, [write, checked = module->checked](void** parameters) {
                              Touch(parameters, write, checked);
                            }};
  if (module->checked) (*function)->parameter_sizes.push_back(sizeof(CheckParameter));
  return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  STAND_IN_ENTER();
  *name = function->name.c_str();
  return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  STAND_IN_ENTER();
  if (index >= function->parameter_sizes.size()) return CUDA_ERROR_INVALID_VALUE;
  *offset = 0;
  for (size_t before = 0; before < index; ++before) *offset += function->parameter_sizes[before];
  *size = function->parameter_sizes[index];
  return CUDA_SUCCESS;
}
