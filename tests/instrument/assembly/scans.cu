// Thrust and CUB, in the parts that each GPU has code of its own for.
#include <thrust/execution_policy.h>
#include <thrust/scan.h>

#include <cub/device/device_reduce.cuh>

void ScanAndSum(float* data, int count, void* scratch, size_t bytes) {
  thrust::inclusive_scan(thrust::device, data, data + count, data);
  cub::DeviceReduce::Sum(scratch, bytes, data, data, count);
}
