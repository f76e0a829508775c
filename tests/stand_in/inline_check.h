// Does on the host what an inline check does on the device, with the same judge.
#pragma once

#include <cstdint>

#include "instrument/device/abi.h"

namespace stand_in {

// The parameter that checks add to a kernel with one pointer.
struct CheckParameter {
  cudaguard::instrument::LaunchHeader header;
  cudaguard::instrument::RootBounds bounds;
};

// Returns whether the one-byte access is to be carried out.
bool CheckAccess(const CheckParameter& parameter, uint32_t site, uint64_t root, uint64_t address);

}  // namespace stand_in
