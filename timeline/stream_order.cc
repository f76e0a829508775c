#include "timeline/stream_order.h"

#include <algorithm>

namespace cudaguard {

StreamId StreamOrder::Add(CUcontext context, StreamKind kind) {
  Stream& stream = streams_[++last_id_];
  stream.context = context;
  stream.kind = kind;
  Context& state = contexts_[context];
  if (kind == StreamKind::kLegacy) state.legacy = last_id_;
  return last_id_;
}

void StreamOrder::Remove(StreamId stream) {
  Context& context = contexts_.at(streams_.at(stream).context);
  if (context.legacy == stream) context.legacy = 0;
  std::erase(context.ahead_of_legacy, stream);
  std::erase(context.unfinished, stream);
  streams_.erase(stream);
}

void StreamOrder::Issue(StreamId id, Sequence sequence) {
  Stream& stream = streams_.at(id);
  // Two threads may draw their sequences in one order and get here in the other.
  if (sequence <= stream.issued) return;
  Context& context = contexts_.at(stream.context);
  if (stream.kind == StreamKind::kLegacy) {
    for (const StreamId blocking : context.ahead_of_legacy) Wait(id, Before(blocking));
    context.ahead_of_legacy.clear();
  } else if (stream.kind == StreamKind::kBlocking) {
    const Sequence legacy_issued = context.legacy != 0 ? streams_.at(context.legacy).issued : 0;
    if (legacy_issued > stream.legacy_seen) Wait(id, Before(context.legacy));
    if (legacy_issued >= stream.issued) context.ahead_of_legacy.push_back(id);
    stream.legacy_seen = legacy_issued;
  }
  if (stream.finished == stream.issued) context.unfinished.push_back(id);
  stream.issued = sequence;
}

void StreamOrder::Wait(StreamId id, const StreamClock& clock) {
  StreamClock& after = streams_.at(id).after;
  for (const StreamPoint& point : clock) {
    if (point.stream == id) continue;
    auto* known = std::ranges::find(after, point.stream, &StreamPoint::stream);
    if (known == after.end()) {
      after.push_back(point);
    } else {
      known->sequence = std::max(known->sequence, point.sequence);
    }
  }
  after.erase(std::remove_if(after.begin(), after.end(),
                             [&](StreamPoint point) { return IsFinished(point); }),
              after.end());
}

StreamClock StreamOrder::Before(StreamId id) const {
  const Stream& stream = streams_.at(id);
  StreamClock clock = stream.after;
  clock.push_back({id, stream.issued});
  return clock;
}

StreamClock StreamOrder::AllIn(CUcontext context) const {
  StreamClock clock;
  const auto known = contexts_.find(context);
  if (known == contexts_.end()) return clock;
  for (const StreamId id : known->second.unfinished) {
    const StreamClock before = Before(id);
    clock.insert(clock.end(), before.begin(), before.end());
  }
  return clock;
}

StreamClock StreamOrder::All() const {
  StreamClock clock;
  for (const auto& [context, streams] : contexts_) {
    const StreamClock part = AllIn(context);
    clock.insert(clock.end(), part.begin(), part.end());
  }
  return clock;
}

void StreamOrder::Finish(StreamPoint point) {
  if (IsFinished(point)) return;
  Stream& stream = streams_.at(point.stream);
  stream.finished = point.sequence;
  if (stream.finished != stream.issued) return;
  std::erase(contexts_.at(stream.context).unfinished, point.stream);
  stream.after.clear();
}

bool StreamOrder::IsFinished(StreamPoint point) const {
  if (OwnerOf(point.stream) != owner_) return false;
  const auto stream = streams_.find(point.stream);
  return stream == streams_.end() || stream->second.finished >= point.sequence;
}

void StreamOrder::Signal(StreamPoint point) {
  if (IsPending(point)) streams_.at(point.stream).signalled = point.sequence;
}

bool StreamOrder::IsPending(StreamPoint point) const {
  return !IsFinished(point) && streams_.at(point.stream).signalled < point.sequence;
}

StreamClock StreamOrder::UnorderedWith(StreamId id) const {
  StreamClock clock;
  for (const auto& [handle, context] : contexts_) {
    for (const StreamId other : context.unfinished) {
      if (other == id) continue;
      const Stream& stream = streams_.at(other);
      Sequence ordered = std::max(stream.finished, stream.signalled);
      for (const StreamPoint waited : streams_.at(id).after) {
        if (waited.stream == other) ordered = std::max(ordered, waited.sequence);
      }
      if (ordered < stream.issued) clock.push_back({other, ordered});
    }
  }
  return clock;
}

bool StreamOrder::Follows(StreamId id, StreamPoint point) const {
  return point.stream == id || std::ranges::any_of(streams_.at(id).after, [&](StreamPoint waited) {
           return waited.stream == point.stream && waited.sequence >= point.sequence;
         });
}

}  // namespace cudaguard
