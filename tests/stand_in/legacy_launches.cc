// The deprecated launches, which take their parameters from the function.
#include <algorithm>
#include <cstring>
#include <span>

#include "tests/stand_in/driver_state.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

CUresult cuFuncSetBlockShape(CUfunction /*function*/, int /*x*/, int /*y*/, int /*z*/) {
  return CUDA_SUCCESS;
}

CUresult cuParamSetv(CUfunction function, int offset, void* bytes, unsigned size) {
  STAND_IN_ENTER();
  std::vector<char>& all = function->set_parameters;
  all.resize(std::max<size_t>(all.size(), offset + size));
  std::memcpy(&all[offset], bytes, size);
  return CUDA_SUCCESS;
}

CUresult cuParamSetSize(CUfunction function, unsigned size) {
  STAND_IN_ENTER();
  function->set_parameters.resize(size);
  return CUDA_SUCCESS;
}

CUresult cuLaunchGrid(CUfunction function, int width, int height) {
  STAND_IN_ENTER();
  std::vector<void*> parameters;
  size_t offset = 0;
  for (const size_t size : function->parameter_sizes) {
    if (offset + size > function->set_parameters.size()) return CUDA_ERROR_INVALID_VALUE;
    parameters.push_back(&function->set_parameters[offset]);
    offset += size;
  }
  return cuLaunchKernel(function, width, height, 1, 1, 1, 1, 0, nullptr, parameters.data(),
                        nullptr);
}

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS* launches, unsigned count,
                                              unsigned /*flags*/) {
  STAND_IN_ENTER();
  for (const CUDA_LAUNCH_PARAMS& launch : std::span(launches, count)) {
    cuLaunchKernel(launch.function, 1, 1, 1, 1, 1, 1, 0, launch.hStream, launch.kernelParams,
                   nullptr);
  }
  return CUDA_SUCCESS;
}
