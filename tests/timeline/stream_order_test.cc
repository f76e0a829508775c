#include "timeline/stream_order.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace cudaguard {
namespace {

// Keeps, for each stream, the whole set of work that is ordered before its next piece.
struct Model {
  std::vector<StreamKind> kinds{StreamKind::kLegacy, StreamKind::kBlocking, StreamKind::kBlocking,
                                StreamKind::kNonBlocking, StreamKind::kNonBlocking};
  std::vector<std::set<Sequence>> before{kinds.size()};
  std::set<Sequence> finished;

  void Issue(size_t stream, Sequence sequence) {
    for (size_t other = 0; other < kinds.size(); ++other) {
      const std::set pair{kinds[stream], kinds[other]};
      if (pair == std::set{StreamKind::kLegacy, StreamKind::kBlocking}) {
        before[stream].insert(before[other].begin(), before[other].end());
      }
    }
    before[stream].insert(sequence);
  }
};

bool MayOverlap(const StreamOrder& order, StreamPoint point, StreamId stream) {
  return order.IsPending(point) && !order.Follows(stream, point);
}

TEST(StreamOrder, HandsBackTheStreamsOfAnotherOwner) {
  StreamOrder first(1), second(2);
  const StreamPoint theirs{first.Add(nullptr, StreamKind::kNonBlocking), 1};
  const StreamId ours = second.Add(nullptr, StreamKind::kNonBlocking);
  second.Issue(ours, 2);
  EXPECT_FALSE(second.Follows(ours, theirs));
  second.Wait(ours, {theirs});
  EXPECT_TRUE(second.Follows(ours, theirs));
  EXPECT_EQ(OwnerOf(second.Before(ours).front().stream), 1u);
}

TEST(StreamOrder, AgreesWithTheFullOrderOnRandomPrograms) {
  std::mt19937_64 random(6);
  for (int program = 0; program < 200; ++program) {
    Model model;
    StreamOrder order;
    std::vector<StreamId> ids;
    for (const StreamKind kind : model.kinds) ids.push_back(order.Add(nullptr, kind));
    std::vector<StreamPoint> work;
    StreamClock event;
    std::set<Sequence> model_event;
    for (Sequence sequence = 1; sequence < 40; ++sequence) {
      const size_t stream = random() % ids.size();
      order.Issue(ids[stream], sequence);
      model.Issue(stream, sequence);
      work.push_back({ids[stream], sequence});
      switch (random() % 10) {
        case 0:
        case 1:
          event = order.Before(ids[stream]);
          model_event = model.before[stream];
          break;
        case 2:
        case 3:
          order.Wait(ids[stream], event);
          model.before[stream].insert(model_event.begin(), model_event.end());
          break;
        case 4:
          for (const StreamPoint& point : event) order.Finish(point);
          model.finished.insert(model_event.begin(), model_event.end());
          break;
        default:
          break;
      }
      for (const StreamPoint& point : work) {
        const bool finished = model.finished.contains(point.sequence);
        ASSERT_EQ(order.IsFinished(point), finished);
        ASSERT_EQ(MayOverlap(order, point, ids[stream]),
                  !finished && !model.before[stream].contains(point.sequence));
      }
    }
    for (const StreamPoint& point : order.AllIn(nullptr)) order.Finish(point);
    for (const StreamPoint& point : work) ASSERT_TRUE(order.IsFinished(point));
    ASSERT_TRUE(order.AllIn(nullptr).empty());
  }
}

TEST(StreamOrder, ASignalClearsWorkOfSuspicionWithoutFinishingIt) {
  StreamOrder order;
  const StreamId worker = order.Add(nullptr, StreamKind::kNonBlocking);
  const StreamId owner = order.Add(nullptr, StreamKind::kNonBlocking);
  order.Issue(worker, 1);
  order.Signal({worker, 1});
  order.Issue(worker, 2);
  EXPECT_FALSE(MayOverlap(order, {worker, 1}, owner));
  EXPECT_FALSE(order.IsFinished({worker, 1}));
  EXPECT_TRUE(MayOverlap(order, {worker, 2}, owner));
}

}  // namespace
}  // namespace cudaguard
