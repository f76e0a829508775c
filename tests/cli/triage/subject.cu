// Usage: triage_subject read OFFSET | assert | trap | recurse
// `read` loads the byte at OFFSET from the start of the second of three 4096-byte buffers.
#include <cassert>
#include <cstdlib>
#include <string>

namespace {

__global__ void Read(const char* first, const char* second, char* out, long offset) {
  *out = first[0] + second[offset];
}

__global__ void Assert(int value) { assert(value == 0); }

__global__ void Trap() { __trap(); }

__device__ __noinline__ int Descend(int depth) {
  volatile int frame[32];
  frame[depth % 32] = depth;
  return depth == 0 ? 0 : Descend(depth - 1) + frame[depth % 32];
}

__global__ void Recurse(char* out, int depth) { *out = Descend(depth); }

char* Allocate() {
  char* buffer = nullptr;
  cudaMalloc(&buffer, 4096);
  return buffer;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  char* first = Allocate();
  char* second = Allocate();  // SECOND
  char* out = Allocate();
  if (mode == "read") Read<<<1, 1>>>(first, second, out, std::atol(argv[2]));
  if (mode == "assert") Assert<<<1, 1>>>(1);
  if (mode == "trap") Trap<<<1, 1>>>();
  if (mode == "recurse") Recurse<<<1, 1>>>(out, 100'000);
  return cudaDeviceSynchronize() != cudaSuccess;
}
