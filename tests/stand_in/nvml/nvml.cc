// A stand-in for the few NVML functions that triage and the benchmarks call.
//
// STAND_IN_XID=N   one event with that Xid arrives
// STAND_IN_ECC=1   each look finds one more uncorrected error
#include <cstdint>
#include <cstdlib>
#include <utility>

extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* /*bus*/, const void** device) {
  *device = "device";
  return 0;
}

int nvmlDeviceGetMemoryInfo(void* /*device*/, uint64_t* total_free_used) {
  total_free_used[0] = total_free_used[2] = 64 << 20;
  total_free_used[1] = 0;
  return 0;
}

int nvmlDeviceGetTotalEccErrors(void* /*device*/, int /*type*/, int /*counter*/, uint64_t* count) {
  static uint64_t errors = 0;
  *count = std::getenv("STAND_IN_ECC") != nullptr ? errors++ : 0;
  return 0;
}

int nvmlEventSetCreate(const void** set) {
  *set = "set";
  return 0;
}

int nvmlDeviceRegisterEvents(void* /*device*/, unsigned long long /*types*/, void* /*set*/) {
  return 0;
}

int nvmlEventSetWait_v2(void* /*set*/, uint64_t* event, unsigned /*milliseconds*/) {
  constexpr int kTimeout = 10, kXidWord = 2;
  static const char* xid = std::getenv("STAND_IN_XID");
  if (xid == nullptr) return kTimeout;
  event[kXidWord] = std::atoi(std::exchange(xid, nullptr));
  return 0;
}

}  // extern "C"
