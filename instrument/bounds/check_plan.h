// Chooses which accesses of a function to check, and against what.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "instrument/device/access_site.h"
#include "instrument/device/kernel_layout.h"
#include "instrument/device/slow_path.h"
#include "instrument/ptx/accesses.h"
#include "instrument/ptx/provenance.h"
#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

inline bool CarriesBounds(const Origin& origin) {
  return origin.kind == Origin::kChoice || origin.kind == Origin::kStack;
}

// Registers that follow a pointer through its copies. kLookup has only the root.
struct Shadow {
  Reg root = kNoReg;
  Reg begin = kNoReg;
  Reg end = kNoReg;
};

// A base operand that is a parameter root plus `offset` plus `scale` times a 32-bit index.
struct Indexing {
  Reg index = kNoReg;
  bool is_signed = false;
  uint32_t scale = 0;
  int64_t offset = 0;
};

struct Check {
  Access access;
  Origin origin;  // For shared memory, kNothing stands for the block's whole window.
  Shadow shadow;
  BoundsKind kind = BoundsKind::kCached;
  uint32_t site = 0;
  Indexing indexing;
  bool known_aligned = false;
  bool aligned_like_root = false;  // The base operand is, by the access's measure.
  bool word_around_byte = false;
  bool awaited = false;  // See kAwaited.
  bool is_ordered = false;
  bool is_leading_read = false;  // In no loop, and before every write to global memory.
  bool is_safe = false;          // It needs no test, and is here only to be observed.
  bool is_observed = false;      // It may be in shared memory.
  uint8_t used_elements = 0, element_bytes = 0;  // As in AccessDescriptor.
};

// What the functions of one module have in common.
struct ModuleContext {
  Module& module;
  NameMap<const Variable*> variables;
  std::vector<AccessSite>& sites;
  uint32_t first_site = 0;
  bool relies_on_lock_step = false;
  bool has_shared_memory = false;
  bool synchronises = false;
  bool frees = false;   // Or another part of its link may.
  uint32_t caches = 0;  // So far.

  // Returns the number of a new site, which is then the last of `sites`.
  uint32_t AddSite(const Function& function, const Statement& statement);
};

struct CheckPlan {
  std::vector<absl::InlinedVector<Check, 1>> checks;  // For each statement of the new body.
  std::vector<Statement> old_body;                    // The checks point into it.
  uint32_t header_offset = 0;
  std::vector<uint32_t> parameter_roots;
  std::vector<Origin> arrays;  // The function's shared and local ones.
  uint32_t unchecked_instructions = 0;
  std::set<Reg> cache_owners;
  std::map<uint32_t, uint8_t> traits_by_root;  // This and the next as in KernelLayout.
  uint8_t other_traits = 0;
  uint8_t cell_log = 2;
  bool has_shared_accesses = false;

  // See kRewrites.
  bool SeesUnwritten(const Check& check) const {
    const auto root = traits_by_root.find(check.origin.begin);
    return check.is_leading_read || check.origin.kind != Origin::kParameter ||
           root == traits_by_root.end() || (root->second & kRewrites) == 0;
  }
};

// The name of a checked kernel's last parameter.
inline constexpr absl::string_view kLaunchParameter = "__cudaguard_launch";

// Where the LaunchHeader goes in the packed parameters.
uint32_t HeaderOffset(const Function& kernel);

// An address operand for a field of the RootBounds of the parameter word at `root_offset`.
Operand BoundsParameter(const CheckPlan& plan, uint64_t root_offset, size_t field);

// Adds the function's sites to the context, and the upkeep of shadows to its body.
CheckPlan PlanChecks(Function& function, ModuleContext& context, size_t max_parameter_roots);

}  // namespace cudaguard::instrument
