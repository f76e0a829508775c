// Which work is ordered before which, and what the host has seen finish: a vector clock per
// stream. Makes no CUDA call. Not thread-safe.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "base/sequence.h"

namespace cudaguard {

// Never reused, and never 0. The upper half names the StreamOrder that owns the stream.
using StreamId = uint64_t;
constexpr uint32_t OwnerOf(StreamId stream) { return stream >> 32; }

// A stream's work up to and including `sequence`.
struct StreamPoint {
  StreamId stream;
  Sequence sequence;
};
using StreamClock = absl::InlinedVector<StreamPoint, 8>;

enum class StreamKind : uint8_t { kLegacy, kBlocking, kNonBlocking };

// It may be told to wait for another owner's streams, and hands those points back unchanged.
class StreamOrder {
 public:
  explicit StreamOrder(uint32_t owner = 0) : owner_(owner), last_id_(uint64_t{owner} << 32) {}

  // Each `context`, such as a green one, has a legacy stream of its own.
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
  StreamClock All() const;

  void Finish(StreamPoint point);
  bool IsFinished(StreamPoint point) const;

  // The work up to `point` can tell others that it is done, in a way that we cannot follow.
  void Signal(StreamPoint point);
  // Whether nothing can have learnt yet that `point` is done.
  bool IsPending(StreamPoint point) const;
  // Whether new work in `stream` comes after `point`, if that is unfinished.
  bool Follows(StreamId stream, StreamPoint point) const;
  // For each other stream with work that may run beside new work in `stream`, the point after which
  // that starts.
  StreamClock UnorderedWith(StreamId stream) const;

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
    // Blocking streams with work that the legacy stream has not waited for.
    std::vector<StreamId> ahead_of_legacy;
    std::vector<StreamId> unfinished;
  };

  const uint32_t owner_;
  StreamId last_id_;
  absl::flat_hash_map<StreamId, Stream> streams_;
  absl::flat_hash_map<CUcontext, Context> contexts_;
};

}  // namespace cudaguard
