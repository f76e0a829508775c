// How the GPUs that we can patch differ.
#pragma once

#include <cstdint>

#include "instrument/sass/instruction.h"

namespace cudaguard::instrument::sass {

enum class Generation : uint8_t { kTuring, kAmpere, kHopper, kBlackwell };

struct InstructionSet {
  uint32_t sm;
  Generation generation;
  // Places in constant bank 0.
  int parameters, stack_top, grid_workspace, launch_shape;
  int shared_start;  // What lies below it in a block's shared memory is the driver's.
  int uniform_zero;
  bool has_constant_operands;
  bool has_fast_doubles;  // If not, they are slow and need a scoreboard.
  // Cycles until a result can be used. Generous where they were not measured.
  int register_latency, predicate_latency, double_latency;
  // Bits 77 to 80 of a plain global access, and of an atomic one.
  int weak_order, device_order;
  bool ran_on_hardware;
};

// clang-format off
inline constexpr InstructionSet kInstructionSets[] = {
    {75,  Generation::kTuring,    0x160, 0x28,  0x8c,  0,     0,    63,  true,  false, 8, 15, 15, 7, 10, false},
    {80,  Generation::kAmpere,    0x160, 0x28,  0x8c,  0,     0,    63,  true,  false, 8, 15, 15, 0, 7,  false},
    {86,  Generation::kAmpere,    0x160, 0x28,  0x8c,  0,     0,    63,  true,  false, 8, 15, 15, 0, 7,  false},
    {89,  Generation::kAmpere,    0x160, 0x28,  0x8c,  0,     0,    63,  true,  false, 8, 15, 15, 0, 7,  false},
    {90,  Generation::kHopper,    0x210, 0x28,  0x44,  0,     1024, 63,  true,  true,  6, 13, 14, 0, 7,  true},
    {100, Generation::kBlackwell, 0x380, 0x37c, 0x254, 0x360, 1024, 255, false, true,  8, 15, 15, 0, 7,  false},
    {120, Generation::kBlackwell, 0x380, 0x37c, 0x254, 0x360, 1024, 255, false, false, 8, 15, 15, 0, 7,  false},
};
// clang-format on

// Null if we do not know that compute capability.
constexpr const InstructionSet* FindInstructionSet(uint32_t sm) {
  for (const InstructionSet& set : kInstructionSets) {
    if (set.sm == sm) return &set;
  }
  return nullptr;
}

// The instruction as instruction.h describes it, so that the analyses know only one encoding. The
// result keeps what they read, and is never run.
Instruction Canonical(Instruction native, const InstructionSet& set);

// Whether we know what the canonical `instruction` does to control flow and memory.
bool IsKnown(Instruction instruction);

// The native `branch`, with that many instructions from the next one to its target.
Instruction WithDistance(Instruction branch, int64_t instructions, const InstructionSet& set);

}  // namespace cudaguard::instrument::sass
