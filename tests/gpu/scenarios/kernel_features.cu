// Asynchronous copies and tensor-core loads, which need compute capability 9.0.
#include <cooperative_groups.h>
#include <cuda.h>
#include <mma.h>

#include "tests/gpu/scenarios/scenario.h"

namespace wmma = nvcuda::wmma;

__device__ unsigned Shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

#define COPY_16_ASYNC(to, from)                                                         \
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(Shared(to)), "l"(from) \
               : "memor"                                                                \
                 "y")

__global__ void Stage(const int4* in, int to, int from, int* out) {
  __shared__ int4 tile[4];
  COPY_16_ASYNC(tile + to, in);    // ACCESS
  COPY_16_ASYNC(tile, in + from);  // ACCESS
  asm volatile("cp.async.wait_all;" ::: "memory");
  *out = tile[0].x;
}

BUGGY(AsyncCopyOnEitherSide, "out-of-bounds-read|shared-out-of-bounds") {
  Stage<<<1, 1>>>(Zeroed<int4>(10), 3 + bug, 9 + bug, Zeroed<int>(1));  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

#define COPY_16_OR_ZERO(to, from, wanted)                                                    \
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(Shared(to)), "l"(from), \
               "r"((wanted) ? 16 : 0))

__global__ void StageMasked(const int4* in, int count, int* out) {
  __shared__ int4 tile[32];
  COPY_16_OR_ZERO(tile + threadIdx.x, in + threadIdx.x, threadIdx.x < count);  // ACCESS
  asm volatile("cp.async.wait_all;" ::: "memory");
  atomicAdd(out, tile[threadIdx.x].w);
}

BUGGY(MaskedAsyncCopy, "out-of-bounds-read") {
  int *in = Zeroed<int>(40), *out = Zeroed<int>(1);
  Fill<<<1, 40>>>(in, 3);
  StageMasked<<<1, 32>>>(reinterpret_cast<int4*>(in), 10 + bug, out);  // BUG
  EXPECT(ValueAt(out) == 30);
}

__device__ void Expect(uint64_t* barrier, unsigned bytes) {
  asm volatile(
      "mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
      "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(Shared(barrier)),
      "r"(bytes)
      : "memory");
}

__device__ void Await(uint64_t* barrier) {
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::
          "r"(Shared(barrier))
      : "memory");
}

#define BULK_IN(to, from, bytes, barrier)                                                          \
  asm volatile(                                                                                    \
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" :: \
          "r"(Shared(to)),                                                                         \
      "l"(from), "r"(bytes), "r"(Shared(barrier))                                                  \
      : "memory")
#define BULK_OUT(to, from, bytes)                                                       \
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), \
               "r"(Shared(from)), "r"(bytes)                                            \
               : "memory")

// A copy that is not carried out must still not leave its barrier waiting.
__global__ void BulkRoundTrip(const char* in, char* out, unsigned bytes) {
  __shared__ __align__(128) char tile[512];
  __shared__ uint64_t barrier;
  Expect(&barrier, bytes);
  BULK_IN(tile, in, bytes, &barrier);  // ACCESS
  Await(&barrier);
  BULK_OUT(out, tile, bytes);  // ACCESS
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

BUGGY(BulkCopies, "out-of-bounds-read|out-of-bounds-write") {
  char *in = Zeroed<char>(160), *out = Zeroed<char>(160);
  CHECK(cudaMemset(in, 3, 160));
  BulkRoundTrip<<<1, 1>>>(in, out, bug ? 176 : 160);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  EXPECT(ValueAt(out + 159) == 3);
}

__global__ void TensorTile(const half* in, float* out, int stride) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
  wmma::fill_fragment(c, 1.0f);
  wmma::load_matrix_sync(a, in, stride);  // ACCESS
  wmma::load_matrix_sync(b, in, 16);
  wmma::mma_sync(c, a, b, c);
  wmma::store_matrix_sync(out, c, stride, wmma::mem_col_major);  // ACCESS
}

BUGGY(TensorCoreTiles, "out-of-bounds-read|out-of-bounds-write") {
  const int extent = 15 * 32 + 16 - bug;
  float* out = Zeroed<float>(extent);
  TensorTile<<<1, 32>>>(Zeroed<half>(extent), out, 32);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  EXPECT(ValueAt(out + extent - 1) == 1);
}

#define LOAD_MATRIX(value, row)                                       \
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" \
               : "=r"(value)                                          \
               : "r"(Shared(row)))

// With .x1 only the first eight lanes' addresses count; the rest lie outside the tile.
__global__ void LoadFragment(int first_row, int* out) {
  __shared__ int4 rows[8];
  if (threadIdx.x < 8) rows[threadIdx.x] = make_int4(1, 1, 1, 1);
  __syncthreads();
  int value;
  LOAD_MATRIX(value, rows + first_row + threadIdx.x);  // ACCESS
  out[threadIdx.x] = value;
}

BUGGY(MatrixFragments, "shared-out-of-bounds") {
  int* out = Zeroed<int>(32);
  LoadFragment<<<1, 32>>>(bug, out);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  EXPECT(ValueAt(out + 31) == 1);
}

__global__ void TileOverTheEdge(const __grid_constant__ CUtensorMap map, int* out) {
  __shared__ __align__(128) int tile[8][8];
  __shared__ uint64_t barrier;
  Expect(&barrier, sizeof tile);
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {8, "
      "8}], [%2];" ::"r"(Shared(tile)),
      "l"(&map), "r"(Shared(&barrier))
      : "memory");
  Await(&barrier);
  for (const auto& row : tile) {
    for (int value : row) *out += value;
  }
}

CORRECT(TensorCopiesClipByDesign) {
  int *image = Zeroed<int>(12 * 12), *out = Zeroed<int>(1);
  Fill<<<1, 12 * 12>>>(image, 1);
  const cuuint64_t size[] = {12, 12}, pitch[] = {48};
  const cuuint32_t box[] = {8, 8}, step[] = {1, 1};
  CUtensorMap map;
  CHECK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, image, size, pitch, box,
                               step, {}, {}, {}, {}));
  TileOverTheEdge<<<1, 1>>>(map, out);
  EXPECT(ValueAt(out) == 16);
}

__global__ void RotateInCluster(int* out) {
  extern __shared__ int mine[];
  const auto cluster = cooperative_groups::this_cluster();
  cluster.sync();
  int* next = cluster.map_shared_rank(mine, (cluster.block_rank() + 1) % cluster.num_blocks());
  next[threadIdx.x] = cluster.block_rank();
  cluster.sync();
  out[blockIdx.x] = mine[blockDim.x - 1];
}

CORRECT(ClusterChosenAtLaunch) {
  int* out = Zeroed<int>(8);
  cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {8, 1, 1};
  const cudaLaunchConfig_t config = {8, 1024, 1024 * sizeof(int), nullptr, &attribute, 1};
  CHECK(cudaLaunchKernelEx(&config, RotateInCluster, out));
  EXPECT(ValueAt(out) == 7 && ValueAt(out + 7) == 6);
}

__global__ void Increment(int* data) {
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
  ++data[threadIdx.x];
}

CORRECT(ProgrammaticDependentLaunch) {
  int* data = Zeroed<int>(32);
  cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {1, 32, 0, NewStream(), &attribute, 1};
  for (int i = 0; i < 50; ++i) CHECK(cudaLaunchKernelEx(&config, Increment, data));
  EXPECT(ValueAt(data + 31) == 50);
}
