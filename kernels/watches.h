// The allocations of which one launch is to tell more than their bounds. See instrument::Watch.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "instrument/device/abi.h"
#include "shadow/use.h"

namespace cudaguard {

class Watches {
 public:
  // These return the watch's number, or -1 if there is no room for it.

  // For the lowest accesses from `from` on, through the argument `use`.
  int WatchTouches(const Use& use, uint64_t from);
  // For every access to `unwritten`, through any argument. `root` is one of those.
  int WatchUnwritten(const Place& place, uint64_t root, instrument::RootBounds unwritten,
                     uint64_t written_bits);

  // The bounds to give the root at byte `offset` of the parameters, in place of `whole`.
  instrument::RootBounds Narrow(uint32_t offset, instrument::RootBounds whole,
                                bool sees_unwritten = true) const;
  void CopyTo(instrument::LaunchHeader& header) const;

  bool empty() const { return entries_.empty(); }

  uint64_t touches = 0;  // These two as in LaunchHeader.
  instrument::Sample sample{};

 private:
  static constexpr int32_t kEveryRoot = -1;
  struct Entry {
    instrument::Watch watch;
    instrument::RootBounds fast;  // What may go unseen.
    int32_t root_offset;
  };
  int Add(const Entry& entry);

  absl::InlinedVector<Entry, instrument::kMaxWatches> entries_;
};

}  // namespace cudaguard
