// A range of memory that a launch, copy or library call is given.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "shadow/allocation.h"
#include "shadow/footprint.h"

namespace cudaguard {

enum class Direction : uint8_t { kRead, kWrite };

// What an address belonged to when the work was issued.
struct Place {
  uint64_t begin = 0;  // Of its pool block, or else of its allocation. It may lie in their margins.
  uint64_t end = 0;
  Sequence allocation = 0;  // Identifies that allocation; 0 for untracked memory.
  Sequence identity = 0;    // Of its pool block, or else the same.
  Unwritten unwritten;
  MemoryKind kind = MemoryKind::kDevice;  // Of the allocation, so never kPoolBlock.
  bool in_block = false;
  bool freed = false;
  bool of_library = false;
  bool stays_with_graphs = false;

  bool tracked() const { return allocation != 0; }
  bool is_on_host() const { return kind == MemoryKind::kPinned || kind == MemoryKind::kRegistered; }
  bool host_can_touch() const { return is_on_host() || kind == MemoryKind::kManaged; }
};

struct Use {
  uint64_t address = 0;
  uint64_t bytes = 0;                  // 0 for a kernel's argument, whose extent is not known.
  const char* name = nullptr;          // Static storage. Null for a kernel's argument.
  std::optional<Direction> direction;  // Not known for a kernel's argument.
  uint16_t parameter = 0;              // Of a kernel's argument, counted from 0.
  uint16_t offset = 0;                 // Its place in the packed parameters.
  uint8_t traits = 0;  // What is done through it, in instrument::Traits; 0 if unknown.
  Footprint certain;   // Empty for a kernel's argument.
  Place place;

  bool StartsInside() const { return address >= place.begin && address < place.end; }
};
using Uses = absl::InlinedVector<Use, 6>;

}  // namespace cudaguard
