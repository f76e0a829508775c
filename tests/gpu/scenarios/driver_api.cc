// A program with no runtime: the driver's own calls, with kernels as PTX text from an old toolkit.
#include <cuda.h>
#include <dlfcn.h>

#include <cstring>

#include "tests/gpu/scenarios/scenario.h"

namespace {

constexpr char kPtx[] = R"(
.version 4.0
.target sm_50
.address_size 64
.visible .entry iota(.param .u64 out) {
  .reg .b32 %r<2>;
  .reg .b64 %rd<5>;
  ld.param.u64 %rd1, [out];
  cvta.to.global.u64 %rd2, %rd1;
  mov.u32 %r1, %tid.x;
  mul.wide.u32 %rd3, %r1, 4;
  add.s64 %rd4, %rd2, %rd3;
  st.global.u32 [%rd4], %r1;
  ret;
}
)";
char host[1 << 16];

CUcontext NewContext() {
  CUcontext context = nullptr;
  CHECK(cuInit(0));
  CHECK(cuCtxCreate(&context, nullptr, 0, 0));
  return context;
}

CUdeviceptr Allocate(size_t bytes) {
  CUdeviceptr address = 0;
  CHECK(cuMemAlloc(&address, bytes));
  return address;
}

CUfunction LoadIota(const void* image = kPtx) {
  CUmodule module;
  CUfunction function = nullptr;
  CHECK(cuModuleLoadData(&module, image));
  CHECK(cuModuleGetFunction(&function, module, "iota"));
  return function;
}

void Launch(CUfunction iota, CUdeviceptr out, unsigned threads) {
  void* arguments[] = {&out};
  CHECK(cuLaunchKernel(iota, 1, 1, 1, threads, 1, 1, 0, nullptr, arguments, nullptr));
}

int IntAt(CUdeviceptr address) {
  int value = 0;
  CHECK(cuMemcpyDtoH(&value, address, sizeof value));
  return value;
}

}  // namespace

BUGGY(DriverCopies, "out-of-bounds-write") {
  NewContext();
  const CUdeviceptr data = Allocate(1000), roomy = Allocate(4096);
  const size_t n = 1000 + bug;
  CHECK(cuMemcpyHtoD(data, host, n));                             // BUG
  CHECK(cuMemcpyHtoDAsync(data, host, n, nullptr));               // BUG
  CHECK(cuMemcpyDtoD(data, roomy, n));                            // BUG
  CHECK(cuMemcpyDtoDAsync(data, roomy, n, nullptr));              // BUG
  CHECK(cuMemcpy(data, roomy, n));                                // BUG
  CHECK(cuMemcpyAsync(data, roomy, n, nullptr));                  // BUG
  CHECK(cuMemsetD8(data, 0, n));                                  // BUG
  CHECK(cuMemsetD16(data, 0, 500 + bug));                         // BUG
  CHECK(cuMemsetD32(data, 0, 250 + bug));                         // BUG
  CHECK(cuMemsetD16Async(data, 0, 500 + bug, nullptr));           // BUG
  CHECK(cuMemsetD32Async(data, 0, 250 + bug, nullptr));           // BUG
  CHECK(cuMemsetD2D8(data, 128, 0, 104 + bug, 8));                // BUG
  CHECK(cuMemsetD2D16(data, 128, 0, 52 + bug, 8));                // BUG
  CHECK(cuMemsetD2D32Async(data, 128, 0, 26 + bug, 8, nullptr));  // BUG
  const CUDA_MEMCPY2D rows = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                              .srcHost = host,
                              .srcPitch = 128,
                              .dstXInBytes = 4,
                              .dstY = 1,
                              .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                              .dstDevice = data,
                              .dstPitch = 128,
                              .WidthInBytes = 100ul + bug,
                              .Height = 7};
  CHECK(cuMemcpy2D(&rows));                // BUG
  CHECK(cuMemcpy2DUnaligned(&rows));       // BUG
  CHECK(cuMemcpy2DAsync(&rows, nullptr));  // BUG
  REQUIRE(cuCtxSynchronize() == CUDA_SUCCESS);
}

BUGGY(DriverFrees, "double-free") {
  NewContext();
  CUdeviceptr image;
  size_t pitch;
  CHECK(cuMemAllocPitch(&image, &pitch, 100, 7, 4));  // ALLOC
  CHECK(cuMemFree(image));                            // FREE
  if (bug) cuMemFree(image);                          // BUG
}

BUGGY(EveryWayToLoadAKernel, "out-of-bounds-write") {
  NewContext();
  const CUdeviceptr out = Allocate(100 * sizeof(int));
  Launch(LoadIota(), out, 100 + bug);  // BUG

  CUlibrary library;
  CUkernel kernel;
  CUfunction function;
  CHECK(cuLibraryLoadData(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK(cuLibraryGetKernel(&kernel, library, "iota"));
  CHECK(cuKernelGetFunction(&function, kernel));
  Launch(reinterpret_cast<CUfunction>(kernel), out, 100 + bug);  // BUG
  Launch(function, out, 100 + bug);                              // BUG

  CUlinkState link;
  void* linked;
  size_t size;
  CHECK(cuLinkCreate(0, nullptr, nullptr, &link));
  char* text = const_cast<char*>(kPtx);
  CHECK(cuLinkAddData(link, CU_JIT_INPUT_PTX, text, sizeof kPtx, "", 0, nullptr, nullptr));
  CHECK(cuLinkComplete(link, &linked, &size));
  Launch(LoadIota(linked), out, 100 + bug);  // BUG
  CHECK(cuLinkDestroy(link));
  REQUIRE(IntAt(out + 99 * sizeof(int)) == 99);
}

BUGGY(EveryWayToLaunch, "out-of-bounds-write") {
  NewContext();
  const CUfunction iota = LoadIota();
  CUdeviceptr out = Allocate(100 * sizeof(int));
  const unsigned n = 100 + bug;
  size_t size = sizeof out;
  void* arguments[] = {&out};
  void* packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &out, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                    CU_LAUNCH_PARAM_END};
  const CUlaunchConfig config = {1, 1, 1, n, 1, 1};
  CHECK(cuLaunchKernel(iota, 1, 1, 1, n, 1, 1, 0, nullptr, nullptr, packed));       // BUG
  CHECK(cuLaunchKernelEx(&config, iota, arguments, nullptr));                       // BUG
  CHECK(cuLaunchCooperativeKernel(iota, 1, 1, 1, n, 1, 1, 0, nullptr, arguments));  // BUG
  REQUIRE(IntAt(out + 99 * sizeof(int)) == 99);
}

BUGGY(FunctionsFoundByName, "out-of-bounds-write") {
  NewContext();
  const CUdeviceptr data = Allocate(1000);
  using Memset = decltype(&cuMemsetD8);
  void *by_handle = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemsetD8_v2"), *old, *per_thread;
  const auto flag = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  CHECK(cuGetProcAddress("cuMemsetD8", &old, 11030, 0, nullptr));
  CHECK(cuGetProcAddress("cuMemsetD8", &per_thread, 12000, flag, nullptr));
  CHECK(reinterpret_cast<Memset>(by_handle)(data, 0, 1000 + bug));   // BUG
  CHECK(reinterpret_cast<Memset>(old)(data, 0, 1000 + bug));         // BUG
  CHECK(reinterpret_cast<Memset>(per_thread)(data, 0, 1000 + bug));  // BUG
}

BUGGY(SeveralContexts, "out-of-bounds-write") {
  const CUcontext first = NewContext();
  const CUdeviceptr in_first = Allocate(400);
  const CUfunction first_iota = LoadIota();
  const CUcontext second = NewContext();
  const CUdeviceptr in_second = Allocate(400);
  Launch(LoadIota(), in_second, 100 + bug);  // BUG
  CHECK(cuMemcpyPeer(in_first, first, in_second, second, 400));
  CHECK(cuCtxSynchronize());
  CHECK(cuCtxDestroy(second));
  CHECK(cuCtxSetCurrent(first));
  REQUIRE(IntAt(in_first + 396) == 99);
  Launch(first_iota, in_first, 100 + bug);  // BUG
  CHECK(cuMemFree(in_first));
  CHECK(cuCtxDestroy(first));
}

BUGGY(UseAfterItsContextIsGone, "use-after-free") {
  const CUcontext first = NewContext();
  const CUdeviceptr stale = Allocate(400);
  if (bug) cuCtxDestroy(first);  // FREE
  if (bug) NewContext();
  CHECK(cuMemsetD8(stale, 0, 400));  // BUG
}

CORRECT(FreeFromAnotherContextOrNone) {
  NewContext();
  const CUdeviceptr first = Allocate(400), second = Allocate(400);
  NewContext();
  CHECK(cuMemFree(first));
  while (cuCtxPopCurrent(nullptr) == CUDA_SUCCESS) continue;
  CUdeviceptr refused;
  EXPECT(cuMemAlloc(&refused, 400) == CUDA_ERROR_INVALID_CONTEXT);
  CHECK(cuMemFree(second));
}

CORRECT(PrimaryContextComesAndGoes) {
  CHECK(cuInit(0));
  for (int round = 0; round < 2; ++round) {
    CUcontext primary;
    CHECK(cuDevicePrimaryCtxRetain(&primary, 0));
    CHECK(cuDevicePrimaryCtxRetain(&primary, 0));
    CHECK(cuCtxSetCurrent(primary));
    const CUdeviceptr out = Allocate(400);
    CHECK(cuDevicePrimaryCtxRelease(0));
    Launch(LoadIota(), out, 100);
    EXPECT(IntAt(out + 396) == 99);
    CHECK(cuDevicePrimaryCtxRelease(0));
    unsigned flags;
    int active;
    CHECK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    EXPECT(!active);
  }
}

CORRECT(GreenContext) {
  CHECK(cuInit(0));
  CUdevResource all, part;
  CUdevResourceDesc description;
  CUgreenCtx green;
  CUcontext context;
  unsigned groups = 1;
  CHECK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
  CHECK(cuDevSmResourceSplitByCount(&part, &groups, &all, nullptr, 0, 8));
  CHECK(cuDevResourceGenerateDesc(&description, &part, 1));
  CHECK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CHECK(cuCtxFromGreenCtx(&context, green));
  CHECK(cuCtxSetCurrent(context));
  const CUdeviceptr out = Allocate(400);
  Launch(LoadIota(), out, 100);
  EXPECT(IntAt(out + 396) == 99);
  CHECK(cuMemFree(out));
  CHECK(cuGreenCtxDestroy(green));
}

CORRECT(DriverErrorsComeThrough, ALONE) {
  CUdeviceptr address;
  EXPECT(cuMemAlloc(&address, 8) == CUDA_ERROR_NOT_INITIALIZED);
  NewContext();
  size_t pitch;
  CUmodule module;
  EXPECT(cuMemAlloc(&address, 0) == CUDA_ERROR_INVALID_VALUE);
  EXPECT(cuMemAllocPitch(&address, &pitch, 100, 7, 3) == CUDA_ERROR_INVALID_VALUE);
  std::memcpy(host, kPtx, sizeof kPtx / 2);
  EXPECT(cuModuleLoadData(&module, host) == CUDA_ERROR_INVALID_PTX);
  const CUfunction iota = LoadIota();
  void* arguments[] = {&address};
  EXPECT(cuLaunchKernel(iota, 1, 1, 1, 2048, 1, 1, 0, nullptr, arguments, nullptr) != 0);
  EXPECT(cuLaunchKernel(iota, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr) != 0);
  EXPECT(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr) != 0);
  CHECK(cuCtxSynchronize());
}
