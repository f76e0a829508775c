// A kernel's basic blocks, and which predicates are live in them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "instrument/sass/instruction.h"

namespace cudaguard::instrument::sass {

struct Block {
  uint32_t begin = 0, end = 0;
  // Indices of blocks. A call leads both into its callee and past it, and a return nowhere.
  absl::InlinedVector<uint32_t, 2> next;
  bool returns = false;
  bool follows_call = false;
  bool may_go_anywhere = false;
};

// As a call of a virtual function does.
bool CallsThroughPointer(Instruction instruction);

// `indirect_targets` holds every instruction that a jump table may lead to.
std::vector<Block> FindBlocks(std::span<const Instruction> code,
                              std::span<const uint32_t> indirect_targets);

// A function that is called by its place. All these are indices of blocks.
struct Subroutine {
  uint32_t entry = 0;
  std::vector<uint32_t> reached;  // Its own, and those of its callees.
  std::vector<uint32_t> returns;
  std::vector<uint32_t> resumptions;  // Those that follow a call of it.
};

// In the order of their entries.
std::vector<Subroutine> FindSubroutines(std::span<const Instruction> code,
                                        std::span<const Block> blocks);

// Before each instruction, a bit for each predicate whose value may still be read.
std::vector<uint8_t> LivePredicates(std::span<const Instruction> code,
                                    std::span<const Block> blocks);

}  // namespace cudaguard::instrument::sass
