// Puts an operand into words: its shape, and arithmetic that the reader can redo by hand.
#pragma once

#include <cstdint>
#include <string>

#include "blas/operand.h"

namespace cudaguard::blas {

// "k", or the number if the term has no name.
std::string NameOf(const Term& term);

// What the caller calls our columns: "columns", "rows", "elements" or "groups of tiles".
const char* ColumnsNoun(const Operand& operand);

// "A = 0x7f3a40180000, m x k = 768 x 160 floats, column-major"
std::string DescribeOperand(const Operand& operand);

// "((k - 1) * lda + m) * 4 = (159 * 1024 + 768) * 4 = 654336 bytes"
std::string DescribeExtent(const Operand& operand);

// How many whole columns, or members of a batch, fit in `available` bytes from its address.
int64_t ColumnsThatFit(const Operand& operand, uint64_t available);
int64_t MembersThatFit(const Operand& operand, uint64_t available);

// "columns 128 to 159 of A lie outside", or "" where there is no such thing to say.
std::string DescribeOutside(const Operand& operand, uint64_t available);

}  // namespace cudaguard::blas
