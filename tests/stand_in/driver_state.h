// A stand-in for libcuda.so.1, backed by mmap, for tests and the demo on machines without a GPU.
// Work runs at once on the calling thread. A fault is held back until the next wait, as on a GPU.
//
// STAND_IN_DEVICES=N      the number of devices (default 1)
// STAND_IN_MEMORY=BYTES   the memory of each
// STAND_IN_CAPABILITY=N   their major compute capability (default 9)
// STAND_IN_SHARES_HOST_ADDRESSES=0  they deny being able to use host pointers, as under WSL2
// STAND_IN_FAIL=NAME:N    the Nth call of that function fails, or with "*" the Nth call of any
// STAND_IN_FAULT=ERROR    while it is set, even a correct kernel faults with that CUresult
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

struct CUctx_st {
  CUdevice device = 0;
  int retains = 0;
  bool active = true;
};

struct CUfunc_st {
  std::string name;
  std::vector<size_t> parameter_sizes;
  std::function<void(void** parameters)> run;
  std::vector<char> set_parameters;  // For the deprecated launches.
};

struct CUgraphNode_st {
  std::function<void()> work;
};

struct CUgraph_st {
  std::vector<CUgraphNode> nodes;
};

struct CUstream_st {
  CUcontext context = nullptr;
  unsigned flags = 0;
  CUgraph capture = nullptr;
};

namespace stand_in {

struct Range {
  uint64_t size = 0;
  CUcontext context = nullptr;  // Null for memory that outlives contexts.
  CUdevice device = 0;
  CUmemorytype type = CU_MEMORYTYPE_DEVICE;
  bool owned = true;              // We mapped it for one allocation.
  std::set<CUdevice> accessible;  // Filled for virtual memory mappings only.
  bool is_mapping = false;
};

struct State {
  std::recursive_mutex mutex;
  bool initialised = false;
  CUresult fault = CUDA_SUCCESS;
  bool fault_noticed = false;
  int open_captures = 0;
  std::map<uint64_t, Range> ranges;
  std::map<CUdevice, uint64_t> used_bytes;
};

State& Driver();
uint64_t TotalMemory();
CUcontext Current();

// What a call returns before doing anything: an injected failure, a fault, or success.
CUresult Enter(const char* function);
// Makes a held-back fault known.
CUresult Wait();

// Null unless all the bytes are in ranges that the current device can reach.
const std::pair<const uint64_t, Range>* FindRange(uint64_t address, uint64_t bytes = 1);
void FreeMemoryOf(CUcontext context);

// Runs `work` unless the device has faulted, or adds it to the stream's capture.
CUresult Enqueue(CUstream stream, std::function<void()> work);

}  // namespace stand_in

// Starts a function that needs a working device.
#define STAND_IN_ENTER()                                \
  const std::lock_guard lock(stand_in::Driver().mutex); \
  if (const CUresult refusal = stand_in::Enter(__func__); refusal != CUDA_SUCCESS) return refusal
