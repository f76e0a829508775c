// Reads and writes the statements around a call, by which its arguments and result are passed.
#pragma once

#include <string>
#include <vector>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// Empty unless it is a direct call.
absl::string_view CalleeOf(const Statement& statement);

// A call's statements, as indices into its function's body.
struct CallSequence {
  size_t begin = 0;                 // Its first declaration.
  size_t end = 0;                   // After the load of its result, if any.
  const Statement* first_argument;  // The store of it, which is null if there is none.
  Reg result = kNoReg;
};
CallSequence SequenceOf(const Function& function, size_t call);

// Code to put before the statement at that index.
struct Insertion {
  size_t at;
  std::string text;
};
// Each takes the source line of the statement that it comes before. `insertions` ascend.
void Insert(const std::vector<Insertion>& insertions, Function& function, Module& module);

}  // namespace cudaguard::instrument
