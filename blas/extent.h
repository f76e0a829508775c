// Which bytes an operand spans. Pure, and safe for any values the program may pass.
#pragma once

#include <cstdint>

#include "blas/operand.h"

namespace cudaguard::blas {

// Larger extents are cut to this, which no allocation reaches and which cannot wrap an address.
inline constexpr uint64_t kBeyondAddressSpace = uint64_t{1} << 62;

struct Extent {
  uint64_t begin = 0;  // Below the operand's address only when its batch stride is negative.
  uint64_t bytes = 0;
};

// From the first to the last element touched, over all members of a strided batch. The last column
// stops at `rows`, not at `step`: step * columns would accuse valid slices.
// The operand's sizes must not be negative.
Extent ExtentOf(const Operand& operand);

// The last column that holds an element, counted from 0, and the elements up to its last one.
struct LastColumn {
  int64_t index = 0;
  uint64_t length = 0;
};
LastColumn LastColumnOf(const Operand& operand);

// Whether the leading dimension leaves room for a column. cuBLAS rejects a call where it does not.
bool HasValidStep(const Operand& operand);

// Member `index` of a strided batch, as an operand of its own.
Operand Member(Operand operand, int64_t index);

// Whether some element is certain to belong to both. Blocks of one matrix interleave without
// overlapping. Of a batch, only the first member counts.
bool Overlap(const Operand& first, const Operand& second);

}  // namespace cudaguard::blas
