// Traces each address back to the kernel parameters that it may have come from.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "instrument/sass/flow.h"

namespace cudaguard::instrument::sass {

struct Roots {
  // Offsets of 8-byte words in the packed parameters. Some may turn out to be numbers. Empty if
  // the pointer may have come from elsewhere.
  absl::InlinedVector<uint32_t, 2> parameters;
  // In that case: alike for addresses that were loaded at the same place.
  uint32_t source = 0;
  // Which of the functions called through pointers the site is in, counting from 1.
  uint32_t callee = 0;
};

// For each of `sites`, which are in order and are global or generic accesses.
// `relocated` instructions may load an address.
std::vector<Roots> TraceRoots(std::span<const Instruction> code, std::span<const Block> blocks,
                              std::span<const uint32_t> sites, const std::vector<bool>& relocated,
                              int registers, int uniform_zero);

}  // namespace cudaguard::instrument::sass
