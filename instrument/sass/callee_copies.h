// Gives a kernel its own copy of each function that it calls in another section, as code linked
// with -rdc does. A check depends on its kernel's parameters and registers, so none can be shared.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "instrument/binary/cubin.h"
#include "instrument/sass/instruction_set.h"

namespace cudaguard::instrument::sass {

// The sections that make up a function. Those that it lacks are null.
struct FunctionSections {
  const Cubin::Section *text = nullptr, *info = nullptr;
  std::array<const Cubin::Section*, 2> relocations{};  // Without addends, and with them.
};
using FunctionsBySymbol = absl::flat_hash_map<uint32_t, FunctionSections>;

// New contents for a kernel's sections.
struct JoinedKernel {
  std::string text, info;
  std::array<std::vector<Elf64_Rela>, 2> relocations;
  // Where in `text` each section's code starts, in ascending order.
  struct Piece {
    uint32_t offset, section;
  };
  std::vector<Piece> pieces;
  bool calls_originals = false;  // They run unchecked.
};

// `functions` are the cubin's, without its kernels. The copies take at most `most_bytes`.
JoinedKernel JoinCallees(uint32_t kernel_symbol, const FunctionSections& kernel,
                         const FunctionsBySymbol& functions, const InstructionSet& set,
                         size_t most_bytes);

}  // namespace cudaguard::instrument::sass
