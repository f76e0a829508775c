// How much of a program's device code can be given inline checks.
#pragma once

#include <cstdint>

#include "cli/program_file.h"

namespace cudaguard {

struct DeviceCode {
  uint64_t modules = 0;
  uint64_t with_ptx = 0;
  uint64_t with_lines = 0;
};

// For a GPU of architecture `sm`, or with 0 for each module's own.
DeviceCode SurveyDeviceCode(const ProgramFile& program, int sm);

}  // namespace cudaguard
