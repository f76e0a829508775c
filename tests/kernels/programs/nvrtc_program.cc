// Compiles a kernel to a cubin with NVRTC. It writes one element too many, unless run with `fixed`.
#include <cuda.h>
#include <nvrtc.h>

#include <string>

int main(int argc, char**) {
  constexpr const char* kSource = R"(extern "C" __global__ void count_up(int* out, int last) {
    if (threadIdx.x <= last)
      out[threadIdx.x] = threadIdx.x;
  })";
  CUcontext context = nullptr;
  int major = 0, minor = 0;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0);

  const std::string architecture = "-arch=sm_" + std::to_string(major * 10 + minor);
  const char* option = architecture.c_str();
  nvrtcProgram program = nullptr;
  size_t size = 0;
  nvrtcCreateProgram(&program, kSource, "count_up.cu", 0, nullptr, nullptr);
  nvrtcCompileProgram(program, 1, &option);
  nvrtcGetCUBINSize(program, &size);
  std::string cubin(size, '\0');
  nvrtcGetCUBIN(program, cubin.data());

  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUdeviceptr out = 0;
  int last = argc > 1 ? 99 : 100;
  void* arguments[] = {&out, &last};
  cuModuleLoadData(&module, cubin.data());
  cuModuleGetFunction(&function, module, "count_up");
  cuMemAlloc(&out, 100 * sizeof(int));
  return cuLaunchKernel(function, 1, 1, 1, 128, 1, 1, 0, nullptr, arguments, nullptr) ||
         cuCtxSynchronize();
}
