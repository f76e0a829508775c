// Usage: matrices [FORM]
// Lets the hardware show where an operand of wgmma ends, for each swizzle, order and side, and then
// gives the block just that much shared memory. That of FORM, from 0 to 15, gets 128 bytes less.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

constexpr int kLine = 128, kMostBytes = 48 << 10, kStart = 4096, kLeading = 5120, kStride = 3072;

template <int kTransposed>
__device__ void Multiply(float (&d)[24], uint64_t a, uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n48k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9,"
      "%10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23}, %24, %25, 1, 1, 1,"
      "%26, %26;"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]),
        "+f"(d[7]), "+f"(d[8]), "+f"(d[9]), "+f"(d[10]), "+f"(d[11]), "+f"(d[12]), "+f"(d[13]),
        "+f"(d[14]), "+f"(d[15]), "+f"(d[16]), "+f"(d[17]), "+f"(d[18]), "+f"(d[19]), "+f"(d[20]),
        "+f"(d[21]), "+f"(d[22]), "+f"(d[23])
      : "l"(a), "l"(b), "n"(kTransposed));
}

// The descriptors count from the start of dynamic shared memory, which is NaN from `poison` on.
template <int kTransposed>
__global__ void Product(uint64_t a, uint64_t b, int bytes, int poison, int* is_poisoned) {
  extern __shared__ __align__(1024) uint32_t words[];
  for (int i = threadIdx.x; i < bytes / 4; i += blockDim.x) words[i] = 4 * i < poison ? 0 : ~0U;
  asm volatile("fence.proxy.async;");
  __syncthreads();
  const auto start = static_cast<uint32_t>(__cvta_generic_to_shared(words)) / 16;
  const auto moved = [&](uint64_t descriptor, uint32_t by) {
    return descriptor >> 32 << 32 | (static_cast<uint32_t>(descriptor) + start + by / 16);
  };
  float d[24] = {};
  asm volatile("wgmma.fence.sync.aligned;");
  Multiply<kTransposed>(d, moved(a, 0), moved(b, 0));
  Multiply<kTransposed>(d, moved(a, 1024), moved(b, 1024));  // ACCESS
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  for (float& sum : d) {
    asm volatile("" : "+f"(sum));
    if (sum != 0) *is_poisoned = 1;
  }
}

bool ReadsPoison(int form, int bytes, int poison) {
  static int* is_poisoned = nullptr;
  if (is_poisoned == nullptr) cudaMallocHost(&is_poisoned, sizeof(int));
  *is_poisoned = 0;
  const uint64_t swizzle = static_cast<uint64_t>(form % 4) << 62;
  const uint64_t far = swizzle | uint64_t{kStride / 16} << 32 | kLeading / 16 << 16 | kStart / 16;
  const bool is_b = form / 8 != 0;
  const auto kernel = form / 4 % 2 != 0 ? Product<1> : Product<0>;
  kernel<<<1, 128, bytes>>>(is_b ? swizzle : far, is_b ? far : swizzle, bytes, poison, is_poisoned);
  if (cudaDeviceSynchronize() != cudaSuccess) exit(1);
  return *is_poisoned != 0;
}

int main(int argc, char** argv) {
  for (int form = 0; form < 16; ++form) {
    if (argc > 1 && form != atoi(argv[1])) continue;
    int used = 0;
    for (int step = 32 << 10; step >= kLine; step /= 2) {
      if (ReadsPoison(form, kMostBytes, used + step)) used += step;
    }
    if (used < kStart) return 2;
    printf("%d\n", used);
    ReadsPoison(form, argc > 1 ? used : used + kLine, kMostBytes);
  }
}
