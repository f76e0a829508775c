// Best-fit allocation from ranges of addresses, with coalescing. Not thread-safe.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"

namespace cudaguard {

struct Extent {
  uint64_t address = 0;
  uint64_t bytes = 0;
  bool operator==(const Extent&) const = default;
};

class ExtentHeap {
 public:
  std::optional<uint64_t> Take(uint64_t bytes);
  // Adds a new range or returns a taken one. The result is the free extent that now holds it.
  Extent Give(Extent extent);
  // `extent` must be a whole free extent.
  void Remove(Extent extent);

 private:
  void Add(Extent extent);

  absl::btree_map<uint64_t, uint64_t> by_address_;
  absl::btree_set<std::pair<uint64_t, uint64_t>> by_size_;
};

}  // namespace cudaguard
