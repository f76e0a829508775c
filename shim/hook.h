// What a driver hook's handler is given.
//
// A handler is `CUresult Handler(const Call& call, <the driver function's parameters>)`, named in a
// row of one of the *_hooks.inc lists. It runs only once the driver is initialised, and never
// inside another handler. A device fault that it returns is reported for it.
#pragma once

#include <cuda.h>

namespace cudaguard {

struct Call {
  void* real;
  // The function as the program knows it: cudaMalloc or cuMemAlloc. Static storage.
  const char* api;
  bool per_thread_default_stream;
  // What the program gets if the handler runs out of memory: the driver's answer, if it was asked.
  mutable CUresult forwarded = CUDA_ERROR_OUT_OF_MEMORY;

  // The arguments must have exactly the driver function's types.
  template <typename... Args>
  CUresult Forward(Args... args) const {
    return forwarded = reinterpret_cast<CUresult (*)(Args...)>(real)(args...);
  }

  // `stream` under a name that means the same to every driver function.
  CUstream Resolve(CUstream stream) const {
    if (stream != nullptr) return stream;
    return per_thread_default_stream ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }
};

}  // namespace cudaguard
