// kind: none
// cuda.h promises that cuMemAlloc's memory may be given to cuMemBatchDecompressAsync.
#include <cuda.h>

#include <cstdio>

int main() {
  char* buffer;
  cudaMalloc(&buffer, 1 << 20);
  int capable = 0;
  cuPointerGetAttribute(&capable, CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE,
                        (CUdeviceptr)buffer);
  printf("capable %d\n", capable);
  return !capable;
}
