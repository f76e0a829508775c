// For code that is compiled for the device, and for the host in tests.
#pragma once

#ifdef __CUDACC__
#define CUDAGUARD_DEVICE __device__ __forceinline__
#define CUDAGUARD_ROLLED _Pragma("unroll 1")
#else
#define CUDAGUARD_DEVICE inline
#define CUDAGUARD_ROLLED
#endif
