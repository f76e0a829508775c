// Asks NVML, which comes with the driver, about one card. It changes no setting.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/triage/evidence.h"

namespace cudaguard::triage {

class DeviceMonitor {
 public:
  // Starts to watch the device with this CUDA number. Throws InputError if there is none.
  explicit DeviceMonitor(int ordinal);

  // Such as "NVIDIA H100, compute capability 9.0, driver 580.65 for CUDA 13.0".
  const std::string& description() const { return description_; }

  // The card's state, and what has happened to it since we began to watch.
  Health Read() const;

 private:
  // False if NVML, the function or the card's support for it is missing.
  template <typename... Arguments>
  bool Call(const char* function, Arguments... arguments) const;
  std::optional<uint64_t> EccErrors(int type) const;
  void ReadMemory(Health& health) const;
  void ReadEvents(Health& health) const;
  void ReadClocks(Health& health) const;

  void *nvml_ = nullptr, *device_ = nullptr, *events_ = nullptr;
  std::string description_;
  uint64_t uncorrected_at_start_ = 0;
};

}  // namespace cudaguard::triage
