// Builds the table in which kernels look up the pointers that are not parameters.
//
// The table never moves, so the caller can map it for the device and have running kernels see
// every change at once. Makes no CUDA calls. Not thread-safe, except against readers on the device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "instrument/device/table_layout.h"

namespace cudaguard::instrument {

class BoundsTable {
 public:
  struct Entry {
    Layer layer = Layer::kAllocations;
    uint64_t begin = 0;
    uint64_t end = 0;
    uint64_t region_begin = 0;  // Regions of one layer are disjoint. An empty one is ignored.
    uint64_t region_end = 0;
    uint64_t allocated_at = 0;
    uint64_t freed_at = 0;
    // How much of each margin can be touched without a fault, and whether that outlasts a free.
    uint64_t mapped_before = 0;
    uint64_t mapped_after = 0;
    bool mapped_when_freed = false;
  };
  struct ByteRange {
    size_t offset, size;
  };

  static constexpr size_t kGrowthBytes = size_t{1} << 20;

  BoundsTable();
  ~BoundsTable();
  BoundsTable(const BoundsTable&) = delete;
  BoundsTable& operator=(const BoundsTable&) = delete;

  void Insert(const Entry& entry);
  void MarkFreed(Layer layer, uint64_t region_begin, uint64_t freed_at);
  void Erase(Layer layer, uint64_t region_begin);
  // Says that at least `bytes` after that allocation can be touched without a fault.
  void MarkMappedAfter(uint64_t region_begin, uint32_t bytes);
  // Whether a kernel's write to the margins of that allocation was carried out.
  bool WasWrittenOutside(uint64_t region_begin) const;

  // Page-aligned.
  std::byte* data() const { return reinterpret_cast<std::byte*>(nodes_); }
  // A multiple of kGrowthBytes that only grows; 64 bytes to an entry.
  size_t bytes() const;
  size_t capacity() const { return capacity_bytes_; }

  // Rises with each change.
  uint64_t version() const { return header().version; }
  // What a copy made at `version` lacks, as a few ranges that may be uploaded in any order, even
  // while the table changes or kernels read the copy. Version 0 is a copy of zeroes.
  std::vector<ByteRange> ChangesSince(uint64_t version) const;

 private:
  class Update;

  TableHeader& header() const { return *reinterpret_cast<TableHeader*>(nodes_); }
  uint32_t* LinkTo(Layer layer, uint64_t region_begin) const;
  uint32_t NewNode();
  void SetLink(uint32_t* link, uint32_t node);
  void Touch(const void* field);

  size_t capacity_bytes_;  // Entries past this stay unknown memory.
  TableNode* nodes_;
  uint32_t used_nodes_ = 1;
  uint32_t first_free_ = 0;
  std::vector<uint64_t> page_versions_;
};

}  // namespace cudaguard::instrument
