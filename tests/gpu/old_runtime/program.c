// Does what the host code of an old nvcc does, for a runtime before CUDA 12 that it is linked with.
// Usage: program COUNT, which reads COUNT of 100 elements.
#include <stdlib.h>

typedef struct {
  unsigned x, y, z;
} Shape;

void** __cudaRegisterFatBinary(const void* wrapper);
__attribute__((weak)) void __cudaRegisterFatBinaryEnd(void** handle);
void __cudaRegisterFunction(void** handle, const void* stub, const char* symbol, const char* name,
                            int limit, void*, void*, void*, void*, void*);
int cudaMalloc(void** pointer, size_t bytes);
int cudaMemset(void* pointer, int value, size_t bytes);
int cudaMemcpy(void* to, const void* from, size_t bytes, int kind);
int cudaLaunchKernel(const void* stub, Shape grid, Shape block, void** arguments, size_t shared,
                     void* stream);

__asm__(".section .nv_fatbin, \"a\"\n.balign 8\nfatbin: .incbin \"kernel.fatbin\"\n.text");
extern const char fatbin[];

static struct {
  int magic, version;
  const void *data, *unused;
} wrapper = {0x466243b1, 1, fatbin, NULL};

static int Copy(void* from, void* to, unsigned count) {
  void* arguments[] = {&from, &to};
  return cudaLaunchKernel(Copy, (Shape){1, 1, 1}, (Shape){count, 1, 1}, arguments, 0, NULL);
}

int main(int argc, char** argv) {
  enum { kToHost = 2 };
  void** handle = __cudaRegisterFatBinary(&wrapper);
  __cudaRegisterFunction(handle, Copy, "copy", "copy", -1, NULL, NULL, NULL, NULL, NULL);
  if (__cudaRegisterFatBinaryEnd) __cudaRegisterFatBinaryEnd(handle);
  void *from, *to;
  int first = 0;
  if (argc != 2 || cudaMalloc(&from, 400) || cudaMalloc(&to, 512) || cudaMemset(from, 1, 400))
    return 2;
  if (Copy(from, to, atoi(argv[1]))) return 3;  // BUG
  return cudaMemcpy(&first, to, sizeof first, kToHost) || first != 0x01010101;
}
