#include "cli/triage/device_monitor.h"

#include <dlfcn.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/driver/driver.h"
#include "base/loader.h"
#include "cli/selftest/card.h"
#include "report/text.h"

namespace cudaguard::triage {
namespace {

// From nvml.h, which is not part of every toolkit.
constexpr int kCorrected = 0, kUncorrected = 1, kSinceDriverLoad = 0;
constexpr int kDieSensor = 0, kSlowdownThreshold = 1;
constexpr unsigned long long kXidEvents = 0x8;
constexpr unsigned long long kThermalSlowdown = 0x20 | 0x40, kHardwareSlowdown = 0x8 | 0x80;
struct Event {
  void* device;
  unsigned long long type, xid;
  unsigned instance, compute_instance;
};

// Memory, bus and firmware errors. Others, such as 13 and 31, follow any faulting kernel.
constexpr unsigned long long kHardwareXids[] = {48, 62, 63, 64, 74, 79, 92, 94, 95, 119, 120, 140};

}  // namespace

template <typename... Arguments>
bool DeviceMonitor::Call(const char* function, Arguments... arguments) const {
  void* found = nvml_ != nullptr ? RealDlsym(nvml_, function) : nullptr;
  return found != nullptr && reinterpret_cast<int (*)(Arguments...)>(found)(arguments...) == 0;
}

DeviceMonitor::DeviceMonitor(int ordinal) {
  // The libraries' threads inherit this mask, and so leave the signals to RunChild.
  sigset_t all, original;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &original);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &original, nullptr); };

  const CUdevice device = selftest::OpenDevice(ordinal);
  char name[256] = {}, bus[32] = {}, driver[96] = "of unknown version";
  int cuda = 0;
  CUDAGUARD_DRIVER(cuDeviceGetName)(name, sizeof name - 1, device);
  CUDAGUARD_DRIVER(cuDeviceGetPCIBusId)(bus, sizeof bus - 1, device);
  CUDAGUARD_DRIVER(cuDriverGetVersion)(&cuda);
  nvml_ = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  if (Call("nvmlInit_v2") && Call("nvmlDeviceGetHandleByPciBusId_v2", bus, &device_)) {
    Call("nvmlSystemGetDriverVersion", driver, unsigned{sizeof driver});
    uncorrected_at_start_ = EccErrors(kUncorrected).value_or(0);
    if (!Call("nvmlEventSetCreate", &events_) ||
        !Call("nvmlDeviceRegisterEvents", device_, kXidEvents, events_)) {
      events_ = nullptr;
    }
  }
  description_ =
      absl::StrFormat("%s, compute capability %d.%d, driver %s for CUDA %d.%d", name,
                      DeviceAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
                      DeviceAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device), driver,
                      cuda / 1000, cuda % 1000 / 10);
}

std::optional<uint64_t> DeviceMonitor::EccErrors(int type) const {
  uint64_t count = 0;
  if (!Call("nvmlDeviceGetTotalEccErrors", device_, type, kSinceDriverLoad, &count))
    return std::nullopt;
  return count;
}

void DeviceMonitor::ReadMemory(Health& health) const {
  if (const std::optional<uint64_t> uncorrected = EccErrors(kUncorrected)) {
    health.facts.push_back(
        absl::StrFormat("ECC errors since the driver was loaded: %d corrected, %d uncorrected",
                        EccErrors(kCorrected).value_or(0), *uncorrected));
    if (*uncorrected > uncorrected_at_start_)
      health.defects.emplace_back("uncorrected ECC errors occurred during the runs");
  } else {
    health.facts.emplace_back("no ECC counts, so memory errors would go unrecorded");
  }
  unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
  if (Call("nvmlDeviceGetRemappedRows", device_, &corrected, &uncorrected, &pending, &failed)) {
    health.facts.push_back(Counted(corrected + uncorrected, "remapped memory row"));
  } else if (Call("nvmlDeviceGetRetiredPagesPendingStatus", device_, &pending)) {
    // Given no room for their addresses, it only counts them.
    uint64_t address = 0;
    Call("nvmlDeviceGetRetiredPages", device_, kCorrected, &corrected, &address);
    Call("nvmlDeviceGetRetiredPages", device_, kUncorrected, &uncorrected, &address);
    health.facts.push_back(Counted(corrected + uncorrected, "retired memory page"));
  }
  if (pending != 0) health.defects.emplace_back("bad memory is waiting to be taken out of use");
  if (failed != 0) health.defects.emplace_back("the card has failed to replace bad memory");
}

void DeviceMonitor::ReadEvents(Health& health) const {
  if (events_ == nullptr) return health.facts.push_back("Xid events could not be watched");
  std::map<unsigned long long, uint64_t> counts;
  Event event{};
  for (int left = 1000; left > 0 && Call("nvmlEventSetWait_v2", events_, &event, 10U); --left)
    ++counts[event.xid];
  if (counts.empty()) health.facts.emplace_back("no Xid event during the runs");
  for (const auto& [xid, count] : counts) {
    if (std::ranges::count(kHardwareXids, xid) > 0) {
      health.defects.push_back(absl::StrFormat("the driver logged the hardware error Xid %d", xid));
    } else {
      health.facts.push_back(
          absl::StrFormat("Xid %d, %s, which a program can cause", xid, Counted(count, "time")));
    }
  }
}

void DeviceMonitor::ReadClocks(Health& health) const {
  unsigned temperature = 0, threshold = 0;
  if (Call("nvmlDeviceGetTemperature", device_, kDieSensor, &temperature)) {
    health.facts.push_back(absl::StrCat("temperature ", temperature, " C"));
    if (Call("nvmlDeviceGetTemperatureThreshold", device_, kSlowdownThreshold, &threshold)) {
      absl::StrAppend(&health.facts.back(), "; it slows down at ", threshold, " C");
    }
  }
  unsigned long long reasons = 0;
  if (!Call("nvmlDeviceGetCurrentClocksThrottleReasons", device_, &reasons)) return;
  health.facts.emplace_back((reasons & kThermalSlowdown) != 0 ? "throttled because it is too hot"
                            : (reasons & kHardwareSlowdown) != 0
                                ? "throttled by the hardware; check its power supply"
                                : "not throttled by heat or a power fault");
}

Health DeviceMonitor::Read() const {
  if (device_ == nullptr)
    return {.facts = {"NVML is not available, so the card's own records were not read"}};
  Health health;
  ReadMemory(health);
  ReadEvents(health);
  ReadClocks(health);
  return health;
}

}  // namespace cudaguard::triage
