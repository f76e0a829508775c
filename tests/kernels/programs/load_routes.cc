// load_routes ROUTE STYLE COUNT FILE...
// Loads scale.cu from the files by one of the driver's routes, and launches it on COUNT of 100
// floats in one of the styles of passing arguments. Prints what a program could notice.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <numeric>
#include <string>
#include <vector>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace {

constexpr unsigned kElements = 100, kThreads = 1024;

void Check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::printf("error %d\n", result);
  std::exit(1);
}

std::string Contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

struct Loaded {
  CUmodule module = nullptr;
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;  // Set if that is what gets launched.
  CUfunction function = nullptr;
  CUdeviceptr bias = 0;
};

std::string Linked(const std::string& route, const std::vector<std::string>& paths) {
  CUlinkState link = nullptr;
  Check(cuLinkCreate(0, nullptr, nullptr, &link));
  for (const std::string& path : paths) {
    const CUjitInputType type = path.ends_with(".ptx")     ? CU_JIT_INPUT_PTX
                                : path.ends_with(".cubin") ? CU_JIT_INPUT_CUBIN
                                : path.ends_with(".a")     ? CU_JIT_INPUT_LIBRARY
                                                           : CU_JIT_INPUT_FATBINARY;
    std::string bytes = Contents(path);
    Check(route == "link-file"
              ? cuLinkAddFile(link, type, path.c_str(), 0, nullptr, nullptr)
              : cuLinkAddData(link, type, bytes.data(), bytes.size(), "part", 0, nullptr, nullptr));
  }
  void* cubin = nullptr;
  size_t size = 0;
  Check(cuLinkComplete(link, &cubin, &size));
  std::string image(static_cast<const char*>(cubin), size);
  Check(cuLinkDestroy(link));
  return image;
}

Loaded LoadModule(const std::string& route, const std::vector<std::string>& paths) {
  Loaded loaded;
  const std::string image = route.starts_with("link") ? Linked(route, paths) : Contents(paths[0]);
  if (route == "module-file") {
    Check(cuModuleLoad(&loaded.module, paths[0].c_str()));
  } else if (route == "module-fatbin") {
    Check(cuModuleLoadFatBinary(&loaded.module, image.c_str()));
  } else if (route == "module-unoptimised") {
    CUjit_option option = CU_JIT_OPTIMIZATION_LEVEL;
    void* value = nullptr;
    Check(cuModuleLoadDataEx(&loaded.module, image.c_str(), 1, &option, &value));
  } else if (route == "module-options") {
    CUjit_option option = CU_JIT_THREADS_PER_BLOCK;
    void* value = reinterpret_cast<void*>(uintptr_t{kThreads});
    Check(cuModuleLoadDataEx(&loaded.module, image.c_str(), 1, &option, &value));
  } else {
    Check(cuModuleLoadData(&loaded.module, image.c_str()));
  }
  Check(route == "module-enumerate"
            ? cuModuleEnumerateFunctions(&loaded.function, 1, loaded.module)
            : cuModuleGetFunction(&loaded.function, loaded.module, "Scale"));
  Check(cuFuncLoad(loaded.function));
  Check(cuModuleGetGlobal(&loaded.bias, nullptr, loaded.module, "bias"));
  return loaded;
}

Loaded LoadLibrary(const std::string& route, const std::string& path) {
  Loaded loaded;
  Check(route == "library-file" ? cuLibraryLoadFromFile(&loaded.library, path.c_str(), nullptr,
                                                        nullptr, 0, nullptr, nullptr, 0)
                                : cuLibraryLoadData(&loaded.library, Contents(path).c_str(),
                                                    nullptr, nullptr, 0, nullptr, nullptr, 0));
  CUkernel kernel = nullptr;
  Check(route.starts_with("library-enumerate")
            ? cuLibraryEnumerateKernels(&kernel, 1, loaded.library)
            : cuLibraryGetKernel(&kernel, loaded.library, "Scale"));
  if (route.ends_with("-function")) {
    Check(cuKernelGetFunction(&loaded.function, kernel));
  } else if (route == "library-module") {
    CUmodule module = nullptr;
    Check(cuLibraryGetModule(&module, loaded.library));
    Check(cuModuleGetFunction(&loaded.function, module, "Scale"));
  } else {
    loaded.kernel = kernel;
    loaded.function = reinterpret_cast<CUfunction>(kernel);
  }
  Check(cuLibraryGetGlobal(&loaded.bias, nullptr, loaded.library, "bias"));
  return loaded;
}

void PrintKernelFacts(const Loaded& loaded) {
  for (const CUfunction_attribute attribute :
       {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
        CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, CU_FUNC_ATTRIBUTE_NUM_REGS,
        CU_FUNC_ATTRIBUTE_PTX_VERSION, CU_FUNC_ATTRIBUTE_BINARY_VERSION}) {
    int value = 0;
    Check(loaded.kernel != nullptr ? cuKernelGetAttribute(&value, attribute, loaded.kernel, 0)
                                   : cuFuncGetAttribute(&value, attribute, loaded.function));
    std::printf("attribute %d is %d\n", attribute, value);
  }
  size_t offset = 0, size = 0;
  for (size_t index = 0;
       (loaded.kernel != nullptr
            ? cuKernelGetParamInfo(loaded.kernel, index, &offset, &size)
            : cuFuncGetParamInfo(loaded.function, index, &offset, &size)) == CUDA_SUCCESS;
       ++index) {
    std::printf("parameter %zu %zu\n", offset, size);
  }
}

struct Arguments {
  char stride;
  CUdeviceptr data;
  int count;
};

// Reads a node's parameters back and makes another node of them, as graph libraries do.
void ReplayCopyOfNode(CUDA_KERNEL_NODE_PARAMS parameters) {
  CUgraph graphs[2];
  for (CUgraph& graph : graphs) {
    CUgraphNode node = nullptr;
    Check(cuGraphCreate(&graph, 0));
    Check(cuGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
    Check(cuGraphKernelNodeGetParams(node, &parameters));
  }
  CUgraphExec replay = nullptr;
  Check(cuGraphInstantiate(&replay, graphs[1], 0));
  Check(cuGraphLaunch(replay, nullptr));
}

void Launch(CUfunction function, const std::string& style, Arguments arguments) {
  constexpr size_t kUnpaddedSize = offsetof(Arguments, count) + sizeof(int);
  void* pointers[] = {&arguments.stride, &arguments.data, &arguments.count};
  size_t size = kUnpaddedSize;
  void* packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                    CU_LAUNCH_PARAM_END};
  const bool is_packed = style.ends_with("packed");
  if (style == "legacy") {
    Check(cuFuncSetBlockShape(function, kThreads, 1, 1));
    Check(cuParamSetv(function, 0, &arguments, offsetof(Arguments, count)));
    Check(cuParamSeti(function, offsetof(Arguments, count), arguments.count));
    Check(cuParamSetSize(function, kUnpaddedSize));
    Check(cuLaunchGrid(function, 1, 1));
  } else if (style == "multi-device") {
    CUDA_LAUNCH_PARAMS launch{function, 1, 1, 1, kThreads, 1, 1, 0, nullptr, pointers};
    Check(cuStreamCreate(&launch.hStream, CU_STREAM_DEFAULT));
    Check(cuLaunchCooperativeKernelMultiDevice(&launch, 1, 0));
  } else if (style.starts_with("graph")) {
    ReplayCopyOfNode({function, 1, 1, 1, kThreads, 1, 1, 0, is_packed ? nullptr : pointers,
                      is_packed ? packed : nullptr});
  } else {
    Check(cuLaunchKernel(function, 1, 1, 1, kThreads, 1, 1, 0, nullptr,
                         is_packed ? nullptr : pointers, is_packed ? packed : nullptr));
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) return 2;
  const std::string route = argv[1];
  const std::vector<std::string> paths(argv + 4, argv + argc);
  CUcontext context = nullptr;
  Check(cuInit(0));
  Check(cuDevicePrimaryCtxRetain(&context, 0));
  Check(cuCtxSetCurrent(context));

  std::vector<float> values(kElements);
  std::iota(values.begin(), values.end(), 0.3f);
  const size_t bytes = values.size() * sizeof(float);
  CUdeviceptr data = 0;
  Check(cuMemAlloc(&data, bytes));
  Check(cuMemcpyHtoD(data, values.data(), bytes));

  // The second load is likely to be given the first one's handles.
  for (int round = 0; round < 2; ++round) {
    const Loaded loaded =
        route.starts_with("library") ? LoadLibrary(route, paths[0]) : LoadModule(route, paths);
    PrintKernelFacts(loaded);
    const float bias = 0.7f;
    Check(cuMemcpyHtoD(loaded.bias, &bias, sizeof bias));
    Launch(loaded.function, argv[2], {1, data, std::atoi(argv[3])});  // LAUNCH
    Check(cuCtxSynchronize());
    Check(loaded.library ? cuLibraryUnload(loaded.library) : cuModuleUnload(loaded.module));
  }
  Check(cuMemcpyDtoH(values.data(), data, bytes));
  for (const float value : values) std::printf("%a\n", value);
}
