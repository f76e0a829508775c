// Bad accesses in plain CUDA C++. Built several ways: optimised, -G, -rdc and as PTX alone.
#include "tests/gpu/scenarios/scenario.h"

template <typename T>
__global__ void StoreLast(char* bytes, int size) {
  *reinterpret_cast<T*>(bytes + size - sizeof(T)) = T{};  // ACCESS
}

BUGGY(OneByteShortAtEveryWidth, "out-of-bounds-write") {
  char* bytes = Zeroed<char>(96 - bug);
  StoreLast<char><<<1, 1>>>(bytes, 96);    // BUG
  StoreLast<short><<<1, 1>>>(bytes, 96);   // BUG
  StoreLast<float><<<1, 1>>>(bytes, 96);   // BUG
  StoreLast<double><<<1, 1>>>(bytes, 96);  // BUG
  StoreLast<int4><<<1, 1>>>(bytes, 96);    // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

__global__ void Loads(const int* __restrict__ in, int i, int* out) {
  out[0] = in[i];                                     // ACCESS
  out[1] = __ldg(in - i + 99);                        // ACCESS
  out[2] = __ldcs(in + i);                            // ACCESS
  out[3] = *const_cast<const volatile int*>(in + i);  // ACCESS
}

BUGGY(BadLoadsGiveZero, "out-of-bounds-read") {
  int *in = Zeroed<int>(100), *out = Zeroed<int>(4);
  Fill<<<1, 100>>>(in, 7);
  Fill<<<1, 4>>>(out, -1);
  Loads<<<1, 1>>>(in, 99 + bug, out);  // BUG
  for (int i = 0; i < 4; ++i) REQUIRE(ValueAt(out + i) == (bug ? 0 : 7));
}

__global__ void Atomics(int* ints, float* floats, unsigned long long* longs, int i) {
  atomicAdd(floats + i, 1.0f);           // ACCESS
  ints[0] = atomicMax(ints + i, 3);      // ACCESS
  ints[1] = atomicCAS(longs + i, 0, 1);  // ACCESS
}

BUGGY(AtomicsAndReductions, "out-of-bounds-write") {
  auto* longs = Zeroed<unsigned long long>(10);
  Atomics<<<1, 1>>>(Zeroed<int>(10), Zeroed<float>(10), longs, 9 + bug);  // BUG
  REQUIRE(ValueAt(longs + 9) == !bug);
}

struct View {
  char tag;
  int* rows[2];
  int** table;
};

__global__ void ThroughStructs(View view, const View* in_memory, int which, int i) {
  view.rows[1][i] = 1;                  // ACCESS
  view.rows[which][i] = 2;              // ACCESS
  view.table[which][i] = 3;             // ACCESS
  in_memory->table[which][-i + 9] = 4;  // ACCESS
}

BUGGY(PointersFromStructsAndMemory, "out-of-bounds-write") {
  int* rows[] = {Zeroed<int>(10), Zeroed<int>(10)};
  const View view = {0, {Zeroed<int>(10), Zeroed<int>(10)}, Uploaded(rows, 2)};
  ThroughStructs<<<1, 1>>>(view, Uploaded(&view, 1), 0, 9 + bug);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

struct Node {
  Node* next;
  int value;
};

__global__ void SumList(const Node* node, int* sum) {
  for (; node != nullptr; node = node->next) *sum += node->value;  // ACCESS
}

BUGGY(AFreedNodeInAList, "use-after-free") {
  Node node = {nullptr, 1};
  node.next = Uploaded(&node, 1);
  const Node* head = Uploaded(&node, 1);
  if (bug) cudaFree(node.next);  // FREE
  for (int i = 0; i < 20; ++i) Zeroed<Node>(1);
  int* sum = Zeroed<int>(1);
  SumList<<<1, 1>>>(head, sum);  // BUG
  REQUIRE(ValueAt(sum) == 2 - bug);
}

__device__ __noinline__ void StoreCalled(int* to, int i) {
  to[i] = 1;  // ACCESS
}
__device__ __forceinline__ void StoreInlined(int* to, int i) {
  to[i] = 2;  // ACCESS
}
__device__ void StoreIndirect(int* to, int i) {
  to[i] = 3;  // ACCESS
}
__device__ void (*store_pointer)(int*, int) = StoreIndirect;

__global__ void CallStores(int* to, int i) {
  StoreInlined(to, i);
  StoreCalled(to, i);
  store_pointer(to, i);
}

BUGGY(InDeviceFunctions, "out-of-bounds-write") {
  CallStores<<<1, 1>>>(Zeroed<int>(10), 9 + bug);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

__global__ void Dot(const float* row, const float* column, int n, int stride, float* out) {
  float sum = 0;
#pragma unroll 4
  for (int k = 0; k < n; ++k) sum += row[k] * column[k * stride];  // ACCESS
  *out = sum;
}

BUGGY(OnlyTheLastTurnOfALoop, "out-of-bounds-read") {
  float *row = Zeroed<float>(64), *out = Zeroed<float>(1), *column = Zeroed<float>(63 * 3 + 1);
  Dot<<<1, 1>>>(row, column + bug, 64, 3, out);            // BUG
  Dot<<<1, 1>>>(row, column + 62 * 3 - bug, 63, -3, out);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

__global__ void StoreRow(char* image, unsigned row, unsigned width, bool narrow) {
  const size_t offset = size_t{row} * width;
  image[narrow ? static_cast<int>(offset) : static_cast<long>(offset)] = 1;  // ACCESS
}

BUGGY(AnIndexThatOverflowsInt, "out-of-bounds-write") {
  StoreRow<<<1, 1>>>(Zeroed<char>(40001L * 60000), 40000, 60000, bug);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

__global__ void StoreOne(int* to) {
  to[threadIdx.x] = 1;  // ACCESS
}

BUGGY(NullAndGarbagePointers, "wild-pointer") {
  int* good = Zeroed<int>(32);
  StoreOne<<<1, 32>>>(bug ? nullptr : good);                                     // BUG
  StoreOne<<<1, 32>>>(bug ? reinterpret_cast<int*>(0xdeadbeefdeadbee0) : good);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

__global__ void Reinterpret(char* global, int offset) {
  __shared__ __align__(8) char shared[64];
  *reinterpret_cast<volatile double*>(shared + offset) = 1;  // ACCESS
  *reinterpret_cast<double*>(global + offset) = shared[0];   // ACCESS
}

BUGGY(MisalignedGlobalAndShared, "misaligned") {
  Reinterpret<<<1, 1>>>(Zeroed<char>(64), bug ? 4 : 8);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

__device__ int counters[10], after_counters[10];
__constant__ int weights[10], after_weights[10];

__global__ void UseGlobals(int i, int* out) {
  counters[i] = 1;      // ACCESS
  out[0] = weights[i];  // ACCESS
  out[1] = after_counters[i / 2] + after_weights[i / 2];
}

BUGGY(DeviceAndConstantArrays, "out-of-bounds-read|out-of-bounds-write") {
  UseGlobals<<<1, 1>>>(9 + bug, Zeroed<int>(2));  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

__global__ void ThreeSharedArrays(int i, int* out) {
  __shared__ int first[32], second[32];
  extern __shared__ int dynamic[];
  first[threadIdx.x] = second[threadIdx.x] = dynamic[threadIdx.x] = 0;
  __syncthreads();
  first[i] = 1;         // ACCESS
  second[31 - i] = 32;  // ACCESS
  dynamic[31 - i] = 1;  // ACCESS
  __syncthreads();
  out[threadIdx.x] = first[threadIdx.x] + second[threadIdx.x] + dynamic[threadIdx.x];
}

BUGGY(FromOneSharedArrayIntoTheNext, "shared-out-of-bounds") {
  int* out = Zeroed<int>(32);
  ThreeSharedArrays<<<1, 32, 32 * sizeof(int)>>>(31 + bug, out);  // BUG
  EXPECT(ValueAt(out) == 33 && ValueAt(out + 31) == 1);
}

__device__ __noinline__ void Clear(int* to, int count) {
  for (int i = 0; i < count; ++i) to[i] = 0;  // ACCESS
}

__global__ void ClearShared(int count, int* out) {
  extern __shared__ int dynamic[];
  Clear(dynamic, count);
  atomicAdd(dynamic + count - 1, 1);  // ACCESS
  Clear(out, 1);
}

BUGGY(SharedThroughAGenericPointer, "shared-out-of-bounds") {
  ClearShared<<<1, 1, 10 * sizeof(int)>>>(10 + bug, Zeroed<int>(1));  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

__global__ void Histogram(const int* digits, int* out) {
  int bins[10] = {};
  for (int i = 0; i < 2; ++i) ++bins[digits[i]];  // ACCESS
  *out = bins[digits[0]];
}

BUGGY(LocalArrayOnBothSides, "local-out-of-bounds") {
  const int low[] = {3, -bug}, high[] = {3, bug ? 1000 : 9};
  int* out = Zeroed<int>(1);
  Histogram<<<1, 1>>>(Uploaded(low, 2), out);   // BUG
  Histogram<<<1, 1>>>(Uploaded(high, 2), out);  // BUG
  REQUIRE(ValueAt(out) == 1);
}

__global__ void OneThreadOff(int* data, int shift) {
  const bool chosen = blockIdx.x == 2 && blockIdx.y == 1 && threadIdx.x == 5 && threadIdx.z == 3;
  data[chosen ? 9 + shift : 0] = 1;
}

SCENARIO(OneThreadAmongMany) {
  OneThreadOff<<<dim3(4, 3), dim3(8, 1, 4)>>>(Zeroed<int>(10), 3 * bug);
  CHECK(cudaDeviceSynchronize());
}

SCENARIO(AMillionThreadsFail) {
  int* data = Zeroed<int>(bug ? 1 : 1 << 20);
  for (int i = 0; i < 3; ++i) Fill<<<1024, 1024>>>(data, 1);
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

__global__ void FindOne(const volatile int* data, long* at) {
  long i = 0;
  while (data[i] != 1) ++i;
  *at = i;
}

// A bad load gives 0, so this search would never end.
SCENARIO(ALaunchThatKeepsFailing) {
  int* data = Zeroed<int>(10);
  Fill<<<1, 1>>>(data + 9, !bug);
  FindOne<<<1, 1>>>(data, Zeroed<long>(1));
  CHECK(cudaDeviceSynchronize());
}

// As a tensor map is. Its offset among the parameters differs from GPU to GPU.
struct alignas(64) OverAligned {
  int index;
};

__global__ void AroundOverAligned(int* first, OverAligned at, int* last) {
  first[at.index] = 1;  // ACCESS
  last[at.index] = 2;   // ACCESS
}

BUGGY(PointersAroundAnOverAlignedParameter, "out-of-bounds-write") {
  int *first = Zeroed<int>(10), *last = Zeroed<int>(10);
  AroundOverAligned<<<1, 1>>>(first, {9 + bug}, last);  // BUG
  REQUIRE(ValueAt(first + 9) + ValueAt(last + 9) == (bug ? 0 : 3));
}
