// Correct kernels that are awkward to check. Built several ways, as kernel_bugs.cu is.
#include <cassert>
#include <cstdio>

#include "tests/gpu/scenarios/scenario.h"

__global__ void LoopsThatStopEarly(const int* data, int limit, int n, int* out) {
  int sum = 0;
  for (int i = 0; i < limit; ++i) {
    if (data[i] == 0) break;
    sum += data[i];
  }
  for (int i = -limit; i < limit; ++i) {
    if (i >= 0 && i < n) sum += data[i];
  }
  for (int i = limit; i < n; ++i) sum += data[i];
  for (unsigned i = n - 1; i < n; --i) sum += data[i];
  for (unsigned char i = 250; i != 4; ++i) sum += data[i % 10];
  *out = sum;
}

CORRECT(LoopBoundsBeyondTheBuffer) {
  int *data = Zeroed<int>(11), *out = Zeroed<int>(1);
  Fill<<<1, 10>>>(data, 1);
  LoopsThatStopEarly<<<1, 1>>>(data, 100000, 11, out);
  EXPECT(ValueAt(out) == 40);
}

__global__ void Optional(const int* maybe, const int* unused, int n, int* out) {
  const int i = threadIdx.x;
  int value = 0;
  asm volatile("{ .reg .pred p; setp.lt.s32 p, %2, %3; @p ld.global.s32 %0, [%1]; }"
               : "+r"(value)
               : "l"(out + i), "r"(i), "r"(n));
  asm volatile("prefetch.global.L2 [%0];" ::"l"(out + 4096));
  if (maybe != nullptr) value += maybe[i];
  if (n < 0) value += *unused;
  if (i < n) out[i] = value + (i > 0 ? 1 : 2);
}

CORRECT(AccessesThatNeverHappen) {
  int *out = Zeroed<int>(10), *freed = Zeroed<int>(10);
  CHECK(cudaFree(freed));
  Optional<<<1, 64>>>(nullptr, freed, 10, out);
  EXPECT(ValueAt(out) == 2 && ValueAt(out + 9) == 1);
}

__global__ void PointerArithmetic(uintptr_t tagged, uintptr_t mask, uintptr_t masked,
                                  const int* begin, const int* end, char* arena, int* out) {
  *out = *reinterpret_cast<int*>(tagged & 0x0000fffffffffffc);
  *out += *reinterpret_cast<int*>(masked ^ mask);
  for (const int* p = begin; p < end; ++p) *out += out[1 + (p - begin)] + *p;
  *out += begin[(end - begin) / 2];
  *out += *reinterpret_cast<const int*>((uintptr_t(begin) + uintptr_t(end)) / 2);
  *reinterpret_cast<int4*>((uintptr_t(arena + 1) + 15) & ~uintptr_t{15}) = {};
}

CORRECT(PointersAsIntegers) {
  int *ones = Zeroed<int>(8), *out = Zeroed<int>(9);
  Fill<<<1, 8>>>(ones, 1);
  const auto bits = reinterpret_cast<uintptr_t>(ones), mask = reinterpret_cast<uintptr_t>(out);
  PointerArithmetic<<<1, 1>>>(bits | 3 | 0xabUL << 56, mask, bits ^ mask, ones, ones + 8,
                              Zeroed<char>(32), out);
  EXPECT(ValueAt(out) == 12);
}

__global__ void Rebase(const int* old_base, const int* const* old_pointers, const int* new_base,
                       size_t index, int* out) {
  *out = new_base[old_pointers[index] - old_base];
}

CORRECT(AnOffsetMeasuredInAFreedBuffer) {
  int *old_base = Zeroed<int>(8), *new_base = Zeroed<int>(8), *out = Zeroed<int>(1);
  const int* last = old_base + 7;
  Fill<<<1, 8>>>(new_base, 4);
  CHECK(cudaFree(old_base));
  Rebase<<<1, 1>>>(old_base, Uploaded(&last, 1), new_base, 0, out);
  EXPECT(ValueAt(out) == 4);
}

__global__ void Shifted(int* shifted, long first) { shifted[first + threadIdx.x] = 3; }

// As in Fortran, or for a rank's share of a global array: the base may lie in any other buffer.
CORRECT(ABaseFarOutsideItsBuffer) {
  int* data = Zeroed<int>(32);
  for (long first : {1000L, 1L << 20, -(1L << 20), 1L << 28}) {
    Shifted<<<1, 32>>>(data - first, first);
  }
  EXPECT(ValueAt(data + 31) == 3);
}

struct Shape {
  __device__ virtual ~Shape() {}
  __device__ virtual int Area() const = 0;
};
struct Square : Shape {
  __device__ explicit Square(int side) : side(side) {}
  __device__ int Area() const override { return side * side; }
  int side;
};

__global__ void MakeShapes(Shape** shapes) { shapes[threadIdx.x] = new Square(threadIdx.x); }
__global__ void UseShapes(Shape** shapes, int* sum) {
  int* scratch = static_cast<int*>(malloc(3 * sizeof(int)));
  assert(scratch != nullptr);
  memset(scratch, 0, 3 * sizeof(int));
  scratch[threadIdx.x % 3] = shapes[threadIdx.x]->Area();
  atomicAdd(sum, scratch[0] + scratch[1] + scratch[2]);
  if (threadIdx.x == 3) printf("%s %d %.1f\n", "area", scratch[0], 0.5);
  free(scratch);
  delete shapes[threadIdx.x];
}

CORRECT(DeviceHeapVirtualCallsAndPrintf) {
  CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  Shape** shapes = Zeroed<Shape*>(4);
  int* sum = Zeroed<int>(1);
  MakeShapes<<<1, 4>>>(shapes);
  UseShapes<<<1, 4>>>(shapes, sum);
  EXPECT(ValueAt(sum) == 14);
}

__global__ void Insist(int value) { assert(value == 1); }

SCENARIO(AFailedAssertIsTheProgramsOwnAffair) {
  Insist<<<1, 1>>>(0);
  EXPECT(cudaDeviceSynchronize() == cudaErrorAssert);
}

__device__ __noinline__ int Descend(const int* callers, int depth) {
  int frame[5];
  for (int i = 0; i < 5; ++i) frame[i] = callers[(i + depth) % 5] + 1;
  return depth == 0 ? frame[4] : Descend(frame, depth - 1) + frame[depth % 5];
}

__global__ void Recurse(int depth, int* out) {
  int* dynamic = static_cast<int*>(alloca((depth + 5) * sizeof(int)));
  for (int i = 0; i < depth + 5; ++i) dynamic[i] = 0;
  *out = Descend(dynamic + depth, depth);
}

CORRECT(RecursionAndCallersFrames) {
  CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  int* out = Zeroed<int>(1);
  Recurse<<<1, 1>>>(7, out);
  EXPECT(ValueAt(out) == 36);
}

template <typename T>
__device__ T* Dynamic() {
  extern __shared__ __align__(16) unsigned char raw[];
  return reinterpret_cast<T*>(raw);
}

__global__ void SharedTricks(int flip, int* out) {
  __shared__ int ping[32], pong[32], grid[4][8];
  extern __shared__ int as_ints[];
  double* doubles = Dynamic<double>();
  char* chars = reinterpret_cast<char*>(doubles + 32);
  const int i = threadIdx.x;
  ping[i] = 1, pong[i] = 2, doubles[i] = 0, chars[i] = 4;
  (&grid[0][0])[i] = 8;
  __syncthreads();
  int *from = flip ? ping : pong, *to = flip ? pong : ping;
  for (int step = 0; step < flip + 2; ++step) {
    to[i] = from[31 - i] + 1;
    __syncthreads();
    int* old = from;
    from = to, to = old;
  }
  const int* one_based = pong - flip;
  out[i] = one_based[i + 1] + as_ints[2 * i + 1] + chars[31 - i] + grid[i / 8][i % 8];
}

CORRECT(SharedMemoryCarvedAndSwapped) {
  int* out = Zeroed<int>(32);
  SharedTricks<<<1, 32, 32 * 9>>>(1, out);
  EXPECT(ValueAt(out + 31) == 4 + 4 + 8);
}

__global__ void TouchAllShared(int ints, int* out) {
  extern __shared__ int cells[];
  cells[ints - 1] = ints;
  __syncthreads();
  *out = cells[ints - 1 - threadIdx.x];
}

__global__ void FullStaticShared(int* out) {
  __shared__ int cells[12 * 1024];
  cells[12 * 1024 - 1 - threadIdx.x] = 1;
  __syncthreads();
  *out += cells[12 * 1024 - blockDim.x];
}

CORRECT(EveryByteOfSharedMemory) {
  int bytes, *out = Zeroed<int>(1);
  CHECK(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  CHECK(cudaFuncSetAttribute(TouchAllShared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  TouchAllShared<<<1, 1, bytes>>>(bytes / 4, out);
  FullStaticShared<<<1, 1024>>>(out);
  CHECK(cudaGetLastError());
  EXPECT(ValueAt(out) > bytes / 4);
}

template <int kBytes>
struct Bulk {
  int* out;
  int values[(kBytes - 16) / 4];
  long index;
};

template <int kBytes>
__global__ void FromParameters(Bulk<kBytes> bulk) {
  *bulk.out += bulk.values[bulk.index];
}

__constant__ int all_constants[16 * 1024];

__global__ void FromConstants(int i, int* out) { *out += all_constants[i]; }

CORRECT(LargeParametersAndEveryByteOfConstants) {
  int *out = Zeroed<int>(1), four = 4;
  Bulk<4096> classic = {out, {}, 1019};
  Bulk<32000> large = {out, {}, 7995};
  classic.values[1019] = 1;
  large.values[7995] = 2;
  CHECK(cudaMemcpyToSymbol(all_constants, &four, 4, sizeof all_constants - 4));
  FromParameters<<<1, 1>>>(classic);
  FromParameters<<<1, 1>>>(large);
  FromConstants<<<1, 1>>>(16 * 1024 - 1, out);
  CHECK(cudaGetLastError());
  EXPECT(ValueAt(out) == 7);
}

__global__ void Divergent(int* lock, volatile int* counter, const int* data, int n) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  *counter = *counter + 1;
  __threadfence();
  atomicExch(lock, 0);
  __syncthreads();
  const unsigned inside = __ballot_sync(~0u, threadIdx.x < n);
  if (threadIdx.x >= n) return;
  const int value = __shfl_sync(inside, data[threadIdx.x], 0);
  atomicAdd(const_cast<int*>(counter), value);
}

CORRECT(LocksAndWarpVotes) {
  int *data = Zeroed<int>(40), *counter = Zeroed<int>(1);
  Fill<<<1, 40>>>(data, 2);
  Divergent<<<1, 64>>>(Zeroed<int>(1), counter, data, 40);
  EXPECT(ValueAt(counter) == 64 + 80);
}

__global__ void Empty() {}

CORRECT(OccupancyAndLaunchErrors) {
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, Fill));
  EXPECT(attributes.maxThreadsPerBlock == 1024 && attributes.sharedSizeBytes == 0);
  int blocks, threads;
  CHECK(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, Fill));
  Fill<<<blocks, threads>>>(Zeroed<int>(blocks * threads), 1);
  Empty<<<1, 1>>>();
  CHECK(cudaGetLastError());
  Fill<<<0, 1>>>(nullptr, 1);
  EXPECT(cudaGetLastError() != cudaSuccess);
  Fill<<<1, 1, 1 << 20>>>(nullptr, 1);
  EXPECT(cudaGetLastError() != cudaSuccess);
  CHECK(cudaDeviceSynchronize());
}

__global__ void Differences(const float* in, float* out, int count) {
  float before;  // Not read in the first round.
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const float now = 2.5f * in[i];
    if (i != 0) out[i] = now - before;
    before = now;
  }
}

CORRECT(ProductKeptForTheNextRound) {
  const float values[] = {2, 4, 8};
  float* out = Zeroed<float>(3);
  Differences<<<1, 1>>>(Uploaded(values, 3), out, 3);
  REQUIRE(ValueAt(out + 1) == 5 && ValueAt(out + 2) == 10);
}
