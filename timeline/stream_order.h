// Which work is ordered before which, and what the host has seen finish: a vector clock per
// stream. Makes no CUDA call. Not thread-safe.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/sequence.h"

namespace cudaguard {

using StreamId = uint64_t;  // Never reused, and never 0.

// A stream's work up to and including `sequence`.
struct StreamPoint {
  StreamId stream;
  Sequence sequence;
};
using StreamClock = absl::InlinedVector<StreamPoint, 4>;

enum class StreamKind : uint8_t { kLegacy, kBlocking, kNonBlocking };

class StreamOrder {
 public:
  StreamId Add(CUcontext context, StreamKind kind);
  // Its work counts as finished from then on.
  void Remove(StreamId stream);

  // Appends work to `stream`, behind the legacy stream or the blocking streams as CUDA demands.
  void Issue(StreamId stream, Sequence sequence);
  // Later work of `stream` is ordered after `clock`.
  void Wait(StreamId stream, const StreamClock& clock);
  // The unfinished work that is done once all now in `stream`, or in `context`, is.
  StreamClock Before(StreamId stream) const;
  StreamClock AllIn(CUcontext context) const;

  void Finish(StreamPoint point);
  bool IsFinished(StreamPoint point) const;

  // Work so far in `stream` can tell others that it is done, in a way that we cannot follow.
  void Signal(StreamId stream);
  // Whether `point` is certain to be free to run at the same time as new work in `stream`.
  bool MayOverlap(StreamPoint point, StreamId stream) const;

 private:
  struct Stream {
    CUcontext context;
    StreamKind kind;
    Sequence issued = 0;
    Sequence finished = 0;
    Sequence signalled = 0;
    Sequence legacy_seen = 0;
    StreamClock after;
  };
  struct Context {
    StreamId legacy = 0;
    std::vector<StreamId>
        ahead_of_legacy;  // Blocking streams with work that it has not waited for.
    std::vector<StreamId> unfinished;
  };

  std::map<StreamId, Stream> streams_;
  std::map<CUcontext, Context> contexts_;
  StreamId last_id_ = 0;
};

}  // namespace cudaguard
