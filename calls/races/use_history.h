// The recent uses of each allocation and pool block, and which of them a new one may race with.
// Makes no CUDA call. Not thread-safe.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "shadow/use.h"
#include "timeline/stream_order.h"
#include "timeline/work.h"

namespace cudaguard {

// What shows which bytes a use touches.
enum class Evidence : uint8_t {
  kNone,     // A kernel that was not watched.
  kExtent,   // A copy's or a library call's arguments.
  kTouches,  // What a watched kernel tells once it has run.
  kPointer,  // A kernel from before there were streams to split work among: the byte it was given.
  kSomewhere,  // A graph's kernel node: some byte of the allocation.
};

struct PastUse {
  StreamPoint point{};
  uint64_t address = 0;
  Footprint certain;            // With kTouches, only the address counts: where the watch starts.
  uint64_t begin = 0, end = 0;  // Of its allocation or pool block.
  Sequence identity = 0;
  const char* api = "";
  const char* operand = nullptr;
  const Kernel* kernel = nullptr;  // Null unless it is a kernel's own argument.
  CUstream stream = nullptr;
  StackId stack = kNoStack;
  uint32_t thread = 0;
  uint32_t touches = 0;  // The number of its launch's slot.
  uint16_t offset = 0;   // Of a kernel's argument.
  uint8_t watch = 0;
  uint8_t traits = 0;
  Evidence evidence = Evidence::kNone;
  bool in_block = false;

  // Without a point, and with no evidence unless it has an extent.
  static PastUse Of(const Work& work, const Use& use);
};

class UseHistory {
 public:
  // Whether that memory has a use in another stream.
  bool HasOtherStreams(const PastUse& use);
  // Visits the uses of that memory, by its earlier owners in a pool too, that are not ordered
  // before `use`. `unordered` is as from StreamOrder::UnorderedWith.
  void ForEachUnordered(const PastUse& use, const StreamClock& unordered,
                        absl::FunctionRef<void(const PastUse&)> visit);
  void Add(const PastUse& use);

  // If it has grown enough to be worth it, drops the memory whose uses have all finished.
  void Sweep(absl::FunctionRef<bool(StreamPoint)> is_finished);
  size_t size() const { return by_begin_.size(); }

 private:
  struct Entry {
    uint64_t end = 0;
    Sequence identity = 0;
    std::vector<PastUse> uses;
  };
  Entry& EntryFor(const PastUse& use);

  absl::btree_map<uint64_t, Entry> by_begin_;  // They do not overlap.
  size_t size_after_sweep_ = 0;
};

// Whether the two are a read and a write, or two writes, with no atomics.
bool MayConflict(const PastUse& a, const PastUse& b);

}  // namespace cudaguard
