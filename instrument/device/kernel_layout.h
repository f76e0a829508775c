// What an instrumenter tells the host about a kernel: what is covered, and how it gets its bounds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/coverage.h"
#include "instrument/device/access_site.h"
#include "instrument/device/limit.h"

namespace cudaguard::instrument {

// What a kernel may do through a pointer.
enum Trait : uint8_t {
  kPlainRead = 1,
  kPlainWrite = 2,
  kOrderedWrite = 4,  // Atomic, volatile or the like.
  kPolls = 8,         // Such a read, by which it may wait for others.
  kComputes = 16,     // With what it reads there.
  kInLoop = 32,
  // It writes the same bytes again and again. Then only the reads that come first can be watched.
  kRewrites = 64,
  kAnyWrite = kPlainWrite | kOrderedWrite,
};

// What an instruction and its tensor map must agree on.
constexpr uint8_t MapKind(int rank, bool is_im2col) { return 2 * rank + is_im2col; }

// What only a kernel with patched machine code has. See sighting.h for its parameter.
struct Patches {
  // Says where an address register must lie for the bytes from `low` to `high` past it to be within
  // one of `root_count` roots, in as many Intervals.
  struct Window {
    uint8_t first_root, root_count;
    int32_t low, high;
  };
  struct Site {
    uint32_t offset;  // Of the instruction, in bytes from the start of its `section`.
    uint16_t id;      // As in a Sighting. They ascend.
    uint8_t first_root, root_count;
    uint8_t size;
    Space space;
    bool writes;
    bool is_atomic;
    bool is_ordered;
    bool is_call;  // No access, but a call that may be a failed assertion's.
    bool is_tensor_copy = false;
    uint32_t section = 0;  // Of the original cubin.
  };
  std::vector<Window> windows;
  std::vector<Site> sites;
  uint32_t shared_start = 0;       // Of the program's part of shared memory.
  uint32_t shared_bytes = 0;       // Before the dynamic part.
  std::vector<uint8_t> map_kinds;  // Of tensor maps that it may have in its parameters.
};

struct KernelLayout {
  std::string name;             // Mangled.
  std::string skipped_because;  // Empty if it carries checks; else it is unchanged, signature too.
  struct Parameter {
    uint32_t offset, size;
    auto operator<=>(const Parameter&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  std::vector<Parameter> parameters;   // The original ones.
  uint32_t header_offset = 0;          // Of the LaunchHeader, in the packed parameters.
  std::vector<uint32_t> root_offsets;  // Where, in the packed parameters, each pointer is.
  std::vector<uint8_t> root_traits;
  uint8_t other_traits = 0;  // For global memory that it reaches in other ways.
  // The Sample::checks that apply to it, and those that would but cannot follow what it does.
  uint8_t sampled_checks = 0, defeated_checks = 0;
  uint8_t cell_log = 2;
  std::vector<Limit> limits;
  std::vector<uint32_t> sites;          // Its own, as indices into its module's sites.
  uint32_t unchecked_instructions = 0;  // In it and in the functions it calls.
  bool calls_unchecked_code = false;
  // It follows pointers that are not parameters, so Runtime::table_copy must be brought up to date
  // before it runs. Other kernels never read the copy.
  bool uses_table = false;
  // Its stack has no static bound, and checks make each frame up to three times as large.
  bool recursive = false;
  std::optional<Patches> patches;  // If set, there are no `limits` and `sites`.

  Coverage coverage() const {
    return unchecked_instructions == 0 ? Coverage::kExact : Coverage::kPartial;
  }
};

}  // namespace cudaguard::instrument
