// Writes the code that finds the pool block or allocation around an address, in the device's copy
// of the table. It serves to let accesses pass; only the judge's own search accuses.
#pragma once

#include "instrument/sass/judge_routine.h"

namespace cudaguard::instrument::sass {

// It overwrites a routine's borrowed registers, but for the address, and predicates 0 to 4.
struct TableSearch {
  explicit TableSearch(const RoutineSetting& setting)
      : address(setting.pairs[0]), node(setting.pairs[1]) {}

  static constexpr int kFound = 2;  // Set in the lanes whose `node` is valid.
  const int address, node;          // Pairs.
};

// Starts a routine that searches: saves the registers, and the Query's pair for the search to
// reload.
void PrepareTableSearch(const RoutineSetting& setting, Assembler& out);
void WriteTableSearch(const RoutineSetting& setting, Assembler& out);

}  // namespace cudaguard::instrument::sass
