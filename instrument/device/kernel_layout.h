// What an instrumenter tells the host about a kernel: what is covered, and how it gets its bounds.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/coverage.h"
#include "instrument/device/limit.h"

namespace cudaguard::instrument {

struct KernelLayout {
  std::string name;             // Mangled.
  std::string skipped_because;  // Empty if it carries checks; else it is unchanged, signature too.
  struct Parameter {
    uint32_t offset, size;
    auto operator<=>(const Parameter&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  std::vector<Parameter> parameters;   // The original ones.
  uint32_t header_offset = 0;          // Of the LaunchHeader, in the packed parameters.
  std::vector<uint32_t> root_offsets;  // Where, in the packed parameters, each pointer is.
  std::vector<Limit> limits;
  std::vector<uint32_t> sites;          // Its own, as indices into its module's sites.
  uint32_t unchecked_instructions = 0;  // In it and in the functions it calls.
  // It follows pointers that are not parameters, so Runtime::table_copy must be brought up to date
  // before it runs. Other kernels never read the copy.
  bool uses_table = false;
  // Its stack has no static bound, and checks make each frame up to three times as large.
  bool recursive = false;

  Coverage coverage() const {
    return unchecked_instructions == 0 ? Coverage::kExact : Coverage::kPartial;
  }
};

}  // namespace cudaguard::instrument
