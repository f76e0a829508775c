// A function's basic blocks, and the registers that are live at their ends.
#pragma once

#include <cstddef>
#include <vector>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

struct Block {
  size_t begin = 0;  // Indices into Function::body. Labels come first, a branch last.
  size_t end = 0;
  std::vector<size_t> predecessors;
  std::vector<Reg> live_out;
};

// In the order of the text. Throws Unsupported.
std::vector<Block> FindBlocks(const Function& function);

// For each statement, how many loops it is in, going by the branches that lead back.
std::vector<int> LoopDepths(const Function& function);

// For each register, whether some path may read it before writing it. Throws Unsupported.
std::vector<bool> LiveAtEntry(const Function& function);

}  // namespace cudaguard::instrument
