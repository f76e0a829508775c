// The memory that a graph's replay uses, as it was when its nodes were made.
#pragma once

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "calls/races/use_history.h"
#include "timeline/timeline.h"

namespace cudaguard {

class GraphUses {
 public:
  // `node` is a kernel or a copy.
  void Add(const Work& node);

  // Reports memory that was freed since, and uses that race with other streams. Returns whether the
  // replay may go ahead.
  bool Check(const Work& replay, const StreamHandle& stream) const;

  bool may_tell_host = false, may_wait_unseen = false;

 private:
  std::vector<PastUse> uses_;
  std::vector<bool> may_be_freed_;                           // The graph's own temporaries, say.
  absl::flat_hash_set<std::pair<uint64_t, uint8_t>> known_;  // Their addresses and traits.
};

}  // namespace cudaguard
