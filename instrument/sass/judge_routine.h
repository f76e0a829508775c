// The code, one copy in each kernel, that a failed test leads to. The whole warp runs it as one,
// and it uses no uniform register or barrier, since other parts of the warp may own those.
#pragma once

#include <array>
#include <cstdint>

#include "instrument/sass/accesses.h"
#include "instrument/sass/assembler.h"

namespace cudaguard::instrument::sass {

// It saves what it needs below the stack pointer.
inline constexpr int kSpillBytes = 160;
inline constexpr int kAddressSpill = -8;  // The caller stores the access's base here,
inline constexpr int kQuerySpill = -16;   // and the pair that it puts the Query in here.
inline constexpr int kPredicateSpill = -72, kNodeSpill = -80;
inline constexpr int kReturnSpill = -104;
// For tensor copies; see tensor_routine.h.
inline constexpr int kEndSpill = -88, kTensorEndSpill = -96, kMapSpill = -108, kCornerSpill = -128;
inline constexpr int kLoanSpill = -152;  // Up to three pairs that a test borrows.

inline constexpr int kPageBytes = 2 << 20;
inline constexpr int kUpperHalves = 1 << 25;  // An address has fewer than 57 bits.

struct RoutineSetting {
  // Registers that are never the target of a load that no scoreboard counts.
  int query = 0;  // A pair.
  std::array<int, 4> pairs{};
  int quad = 0;
  int header = 0;         // Where the LaunchHeader is in constant bank 0.
  int caches = 0;         // Where the first cache is, from the top of the stack.
  size_t first_stub = 0;  // What ids count from.
  int recent_maps = 0;    // The first of their caches; see tensor_routine.h.
  bool has_caches = false;
  bool has_tensor_copies = false;
};

// A thread remembers, for the sites without a root, an Interval of addresses that are fine.
constexpr int CacheOffset(int caches, int slot) { return caches - 16 * slot; }

struct Query {
  Access access;
  int guard = kTrue;
  int first_root = 0;  // Or the cache's slot, without roots.
  int root_count = 0;
  // Is left true in the lanes that are to make the access. With kTrue, none is denied.
  int allowed = kTrue;
  uint32_t id = 0;  // Where to return to, in instructions from `first_stub`.

  static constexpr int kMostSlots = 64;
  static constexpr uint32_t kMostIds = 1 << 16;
  // The contents of the pair.
  std::array<uint32_t, 2> Pack() const;
};

// Those that a routine borrows, but for the Query's pair, and the predicates. Those are restored
// from the first register of the quad.
void SaveRegisters(const RoutineSetting& setting, Assembler& out);
void RestoreRegisters(const RoutineSetting& setting, Assembler& out);

void WriteJudgeRoutine(const RoutineSetting& setting, Assembler& out);

}  // namespace cudaguard::instrument::sass
