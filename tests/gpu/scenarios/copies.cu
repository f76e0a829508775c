// Every form of copy and memset in the runtime API: flush with the end, and one past it.
#include "tests/gpu/scenarios/scenario.h"

constexpr cudaMemcpyKind kIn = cudaMemcpyHostToDevice, kOut = cudaMemcpyDeviceToHost;
constexpr cudaMemcpyKind kAcross = cudaMemcpyDeviceToDevice, kAny = cudaMemcpyDefault;
static char host[1 << 16];

// Calls in different streams that touch one buffer would otherwise race.
#define IN_TURN(call) (CHECK(call), CHECK(cudaDeviceSynchronize()))

BUGGY(LinearWrites, "out-of-bounds-write") {
  char *data, *roomy = Zeroed<char>(4096);
  CHECK(cudaMalloc(&data, 1000));  // ALLOC
  const size_t n = 1000 + bug;
  const cudaStream_t stream = NewStream();
  IN_TURN(cudaMemcpy(data, host, n, kIn));                     // BUG
  IN_TURN(cudaMemcpy(data, host, n, kAny));                    // BUG
  IN_TURN(cudaMemcpy(data + 1, roomy, n - 1, kAcross));        // BUG
  IN_TURN(cudaMemcpy(data - bug, host, 10, kIn));              // BUG
  IN_TURN(cudaMemcpyAsync(data, host, n, kIn, stream));        // BUG
  IN_TURN(cudaMemcpyAsync(data, roomy, n, kAny, stream));      // BUG
  IN_TURN(cudaMemcpyPeer(data, 0, roomy, 0, n));               // BUG
  IN_TURN(cudaMemcpyPeerAsync(data, 0, roomy, 0, n, stream));  // BUG
  IN_TURN(cudaMemset(data, 1, n));                             // BUG
  IN_TURN(cudaMemset(data + 8, 1, bug ? SIZE_MAX - 3 : 1));    // BUG
  IN_TURN(cudaMemsetAsync(data, 1, n, stream));                // BUG
  IN_TURN(cudaMemsetAsync(data, 1, n, cudaStreamPerThread));   // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

BUGGY(LinearReads, "out-of-bounds-read") {
  char *data = Zeroed<char>(1000), *roomy = Zeroed<char>(4096);
  const size_t n = 1000 + bug;
  CHECK(cudaMemcpy(host, data, n, kOut));                    // BUG
  CHECK(cudaMemcpy(roomy, data, n, kAcross));                // BUG
  CHECK(cudaMemcpy(host, data + 1000, bug, kOut));           // BUG
  CHECK(cudaMemcpyAsync(host, data, n, kOut, NewStream()));  // BUG
  CHECK(cudaMemcpyPeer(roomy, 0, data, 0, n));               // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

cudaMemcpy3DParms Box(cudaPitchedPtr to, cudaPitchedPtr from, cudaExtent extent) {
  return {.srcPtr = from, .dstPtr = to, .extent = extent, .kind = kAny};
}

// The last row stops at its width, so 9 rows of 128 and one of 100 are enough for 10 rows.
BUGGY(PitchedWrites, "out-of-bounds-write") {
  char* data = Zeroed<char>(9 * 128 + 100);
  const size_t width = 100 + bug, rows = 10 + bug;
  const cudaStream_t stream = NewStream();
  IN_TURN(cudaMemcpy2D(data, 128, host, 128, width, 10, kIn));               // BUG
  IN_TURN(cudaMemcpy2DAsync(data, 128, host, 100, 100, rows, kIn, stream));  // BUG
  IN_TURN(cudaMemset2D(data, 128, 1, width, 10));                            // BUG
  IN_TURN(cudaMemset2DAsync(data, 128, 1, 100, rows, stream));               // BUG

  const cudaPitchedPtr volume = {data, 128, 100, 5}, source = {host, 128, 100, 5};
  const cudaExtent extent = {100, 5, 2ul + bug};
  cudaMemcpy3DParms box = Box(volume, source, extent);
  IN_TURN(cudaMemset3D(volume, 1, extent));               // BUG
  IN_TURN(cudaMemset3DAsync(volume, 1, extent, stream));  // BUG
  IN_TURN(cudaMemcpy3D(&box));                            // BUG
  box.extent = {50, 2, 1};
  box.dstPos = {50ul + bug, 3, 1};
  IN_TURN(cudaMemcpy3DAsync(&box, stream));  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

BUGGY(PitchedReads, "out-of-bounds-read") {
  char *data = Zeroed<char>(9 * 128 + 100), *roomy = Zeroed<char>(4096);
  IN_TURN(cudaMemcpy2D(host, 128, data, 128, 100, 10 + bug, kOut));  // BUG
  const cudaPitchedPtr volume = {data, 128, 100, 5}, target = {roomy, 128, 100, 5};
  const cudaExtent extent = {100, 5, 2ul + bug};
  const cudaMemcpy3DParms box = Box(target, volume, extent);
  IN_TURN(cudaMemcpy3D(&box));  // BUG
  const cudaMemcpy3DPeerParms peer = {.srcPtr = volume, .dstPtr = target, .extent = extent};
  IN_TURN(cudaMemcpy3DPeer(&peer));                    // BUG
  IN_TURN(cudaMemcpy3DPeerAsync(&peer, NewStream()));  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

BUGGY(CopiesWithArrays, "out-of-bounds-read|out-of-bounds-write") {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaArray_t image, volume;
  CHECK(cudaMallocArray(&image, &format, 16, 8));
  CHECK(cudaMalloc3DArray(&volume, &format, {16, 4, 2}));
  float* data = Zeroed<float>(16 * 8 - bug);
  CHECK(cudaMemcpy2DToArray(image, 0, 0, data, 64, 64, 8, kAcross));    // BUG
  CHECK(cudaMemcpy2DFromArray(data, 64, image, 0, 0, 64, 8, kAcross));  // BUG
  // With an array on either side, the extent counts elements.
  const cudaMemcpy3DParms box = {
      .srcPtr = {data, 64, 16, 4}, .dstArray = volume, .extent = {16, 4, 2}, .kind = kAcross};
  CHECK(cudaMemcpy3D(&box));  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

BUGGY(BatchedCopies, "out-of-bounds-write") {
  char *first = Zeroed<char>(100), *second = Zeroed<char>(200), *source = Zeroed<char>(300);
  void* to[] = {first, second};
  const void* from[] = {source, source};
  size_t sizes[] = {100, 200ul + bug}, start = 0;
  cudaMemcpyAttributes order = {.srcAccessOrder = cudaMemcpySrcAccessOrderStream};
  const cudaStream_t stream = NewStream();
  CHECK(cudaMemcpyBatchAsync(to, from, sizes, 2, &order, &start, 1, stream));  // BUG

  cudaMemcpy3DBatchOp box = {.extent = {20, 5, 2ul + bug}, .srcAccessOrder = order.srcAccessOrder};
  box.src.type = box.dst.type = cudaMemcpyOperandTypePointer;
  box.src.op.ptr.ptr = source;
  box.dst.op.ptr.ptr = second;
  CHECK(cudaMemcpy3DBatchAsync(1, &box, 0, stream));  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

__device__ int table[25];

BUGGY(CopiesWithSymbols, "out-of-bounds-read|out-of-bounds-write") {
  void* address;
  CHECK(cudaGetSymbolAddress(&address, table));
  int* small = Zeroed<int>(25 - bug);
  CHECK(cudaMemcpy(address, host, 100 + bug, kIn));            // BUG
  CHECK(cudaMemcpyToSymbol(table, small, 100, 0, kAcross));    // BUG
  CHECK(cudaMemcpyFromSymbol(small, table, 100, 0, kAcross));  // BUG
}

BUGGY(PinnedSideOfACopy, "out-of-bounds-read|out-of-bounds-write") {
  char *device = Zeroed<char>(4096), *pinned;
  CHECK(cudaMallocHost(&pinned, 1000));                                  // ALLOC
  CHECK(cudaMemcpy(pinned, device, 1000 + bug, kOut));                   // BUG
  CHECK(cudaMemcpyAsync(device, pinned, 1000 + bug, kIn, NewStream()));  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

BUGGY(ABadCopyIsNotCarriedOut, "out-of-bounds-write") {
  char* data = Zeroed<char>(1000);
  const cudaError_t status = cudaMemset(data, 1, 1000 + bug);  // BUG
  REQUIRE(status == (bug ? cudaErrorInvalidValue : cudaSuccess));
  REQUIRE(ValueAt(data) == !bug);
}

CORRECT(CopiesOfNothing) {
  char* data = Zeroed<char>(1000);
  CHECK(cudaMemcpy(data + 1000, host, 0, kIn));
  CHECK(cudaMemcpy(nullptr, nullptr, 0, kAny));
  CHECK(cudaMemset(data + 5000, 0, 0));
  CHECK(cudaMemcpy2D(data, 128, host, 128, 0, 1000, kIn));
  CHECK(cudaMemcpy2D(data, 4096, host, 4096, 4096, 0, kIn));
  CHECK(cudaMemcpy2D(data, 1 << 20, host, 1 << 20, 1000, 1, kIn));
  CHECK(cudaMemset3D({data, 128, 100, 5}, 0, {100, 500, 0}));
  CHECK(cudaMemcpy(host, host + 5000, 5000, cudaMemcpyHostToHost));
}
