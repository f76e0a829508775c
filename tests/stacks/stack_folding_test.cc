#include "stacks/stack_folding.h"

#include <gtest/gtest.h>

namespace cudaguard {
namespace {

Frame In(const char* module, const char* function = "") {
  return {.function = function, .module = module};
}
Frame At(const char* function, const char* file = "") {
  return {.function = function, .file = file, .module = "/app"};
}

// The shapes are those of programs built by nvcc 13.0, with and without -g and -O2.
TEST(FoldStack, StartsAtTheProgramsOwnLine) {
  const Frame own = In("/lib/cudaguard/libcudaguard-core.so");
  const Frame internal = At("libcudart_static_418eebf4");
  const Frame launch = At("cudaLaunchKernel");
  const Frame helper = At("__cudaLaunchKernel_helper", "/cuda/crt/device_functions.h");
  const Frame stub = At("__device_stub__Z3addPfi(float*, int)", "/tmp/a.cudafe1.stub.c");
  const struct {
    const char* why;
    Stack folded;
    Frame first;
    const char* api;
  } kCases[] = {
      {"driver call", {own}, At("main"), ""},
      {"inline wrapper",
       {own, internal, At("cudaMalloc"), At("cudaMalloc<float>", "/cuda/cuda_runtime.h")},
       At("main", "a.cu"),
       "cudaMalloc"},
      {"wrapper without -g",
       {own, At("cudaMalloc"), At("cudaError cudaMalloc<float>(float**, unsigned long)")},
       At("cudaAllocateOrDie"),
       "cudaMalloc"},
      {"host stub",
       {own, launch, helper, stub, At("add(float*, int)", "a.cu")},
       At("main"),
       "cudaLaunchKernel"},
      {"host stub was a tail call", {own, launch, stub}, At("add(Vector&)"), "cudaLaunchKernel"},
      {"template kernel",
       {own, launch, At("__device_stub__Z1kIfEvPT_"), At("__wrapper__device_stub_k<float>"),
        At("k<float>", "a.cu")},
       At("void k<float>(Vector<float>&)"),
       "cudaLaunchKernel"},
      {"extern C kernel",
       {own, launch, At("__device_stub__ZN2ns1fEPf(float*)"), At("f")},
       At("main"),
       "cudaLaunchKernel"},
      {"shared runtime",
       {own, In("/libcudart.so.13"), In("/libcudart.so.13", "cudaMemcpy2D_ptds")},
       At("main"),
       "cudaMemcpy2D"},
      {"library",
       {own, In("/libcublas.so.13"), In("/libc.so.6", "pthread_once"),
        In("/libcublas.so.13", "cublasCreate_v2"), own},
       At("main"),
       "cublasCreate"},
  };
  for (const auto& c : kCases) {
    Stack stack = c.folded;
    stack.insert(stack.end(), {c.first, In("/libc.so.6"), own,
                               In("/libc.so.6", "__libc_start_main"), At("_start")});
    const CallSite site = FoldStack(stack);
    EXPECT_EQ(site.api, c.api) << c.why;
    ASSERT_FALSE(site.stack.empty()) << c.why;
    EXPECT_EQ(site.stack.front().function, c.first.function) << c.why;
    EXPECT_EQ(site.stack.size(), 1) << c.why;
  }
}

}  // namespace
}  // namespace cudaguard
