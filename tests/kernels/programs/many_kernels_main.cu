// many_kernels_main ROUTE COUNT [CUBIN]: runs kernels of many_kernels.cu on COUNT of 100 floats,
// and prints what a program could notice. All routes but "runtime" load the cubin.
#include <cuda.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "many_kernels.cu"

namespace {

void Check(int result) {
  if (result == 0) return;
  std::printf("error %d\n", result);
  std::exit(1);
}

void Launch(CUfunction function, float* data, int count) {
  void* arguments[] = {&data, &count};
  Check(cuLaunchKernel(function, 1, 1, 1, 128, 1, 1, 0, nullptr, arguments, nullptr));
}

const char* NameOf(CUfunction function) {
  const char* name = nullptr;
  Check(cuFuncGetName(&name, function));
  return name;
}

// Each must be the one that its name gives, and lead back to the module and its variables.
void RunAll(CUmodule module, std::vector<CUfunction> functions, float* data, int count) {
  std::sort(functions.begin(), functions.end(),
            [](CUfunction a, CUfunction b) { return std::string(NameOf(a)) < NameOf(b); });
  for (const CUfunction function : functions) {
    CUfunction by_name = nullptr;
    CUmodule owner = nullptr;
    Check(cuModuleGetFunction(&by_name, module, NameOf(function)));
    Check(cuFuncGetModule(&owner, function));
    Check(by_name != function || owner != module);
    Launch(function, data, count);
  }
  Check(cuCtxSynchronize());
  CUfunction missing = nullptr;
  std::printf("missing %d\n", cuModuleGetFunction(&missing, module, "Missing"));
  CUdeviceptr address = 0;
  int counted = 0;
  if (cuModuleGetGlobal(&address, nullptr, module, "counter") == CUDA_SUCCESS)
    Check(cuMemcpyDtoH(&counted, address, sizeof counted));
  std::printf("%zu kernels counted %d\n", functions.size(), counted);
}

void ThroughModule(const char* path, float* data, int count) {
  CUmodule module = nullptr;
  unsigned size = 0;
  Check(cuModuleLoad(&module, path));
  Check(cuModuleGetFunctionCount(&size, module));
  std::vector<CUfunction> functions(size);
  Check(cuModuleEnumerateFunctions(functions.data(), size, module));
  RunAll(module, functions, data, count);
  Check(cuModuleUnload(module));
}

void ThroughLibrary(const char* path, float* data, int count) {
  CUlibrary library = nullptr, owner = nullptr;
  CUmodule module = nullptr;
  unsigned size = 0;
  Check(cuLibraryLoadFromFile(&library, path, nullptr, nullptr, 0, nullptr, nullptr, 0));
  Check(cuLibraryGetKernelCount(&size, library));
  std::vector<CUkernel> kernels(size + 1);
  Check(cuLibraryEnumerateKernels(kernels.data(), size + 1, library));
  std::vector<CUfunction> functions(size);
  for (unsigned i = 0; i < size; ++i) {
    Check(cuKernelGetLibrary(&owner, kernels[i]));
    Check(owner != library);
    Check(cuKernelGetFunction(&functions[i], kernels[i]));
  }
  Check(cuLibraryGetModule(&module, library));
  RunAll(module, functions, data, count);
  Check(cuLibraryUnload(library));
}

// The steps are first launched in a capture, where loading must not be in the way.
void ThroughRuntime(float* data, int count) {
  const float doubled[4] = {2, 4, 6, 8};
  Check(cudaMemcpyToSymbol(weights, doubled, sizeof doubled));
  Count<<<1, 128>>>(data, kElements);
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  Check(cudaStreamCreate(&stream));
  Check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (const int step : {3, 50}) StepAt(step)<<<1, 128, 0, stream>>>(data, count);
  Check(cudaStreamEndCapture(stream, &graph));
  Check(cudaGraphInstantiate(&runnable, graph));
  Check(cudaGraphLaunch(runnable, stream));
  Weigh<<<1, 128>>>(data, count);
  Say<<<1, 128>>>(data, count);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string route = argv[1];
  // The second round meets what the first has unloaded, or what its context left behind.
  for (int round = 0; round < 2; ++round) {
    float values[kElements], *data = nullptr;
    for (int index = 0; index < kElements; ++index) values[index] = index + 0.3f;
    Check(cudaMalloc(&data, sizeof values));
    Check(cudaMemcpy(data, values, sizeof values, cudaMemcpyHostToDevice));
    if (route == "runtime") ThroughRuntime(data, std::atoi(argv[2]));
    if (route == "module") ThroughModule(argv[3], data, std::atoi(argv[2]));
    if (route == "library") ThroughLibrary(argv[3], data, std::atoi(argv[2]));
    Check(cudaMemcpy(values, data, sizeof values, cudaMemcpyDeviceToHost));
    for (const float value : values) std::printf("%a\n", value);
    Check(cudaDeviceReset());
  }
}
