#include "kernels/sightings.h"

#include <gtest/gtest.h>

namespace cudaguard {
namespace {

using instrument::Patches;
using instrument::RootFacts;
using instrument::Scene;
using instrument::Verdict;

constexpr uint64_t kBegin = 1 << 24, kEnd = kBegin + 1024, kFar = 2 << 24;

Verdict VerdictOf(RootFacts root, uint64_t address, Scene scene, instrument::RootBounds landed) {
  const Patches patches{.sites = {{.id = 9, .root_count = 1, .size = 4}}};
  const instrument::Sighting sighting{.site_and_scene = 9 << 16 | static_cast<uint32_t>(scene),
                                      .address = address,
                                      .landed_begin = landed.begin,
                                      .landed_end = landed.end,
                                      .roots = {root}};
  return JudgeSighting(sighting, patches, *FindSite(patches, sighting)).verdict;
}

TEST(Sightings, AnOverrunIsAnErrorWhereverItLands) {
  const RootFacts own{kBegin, kEnd, kBegin}, pooled{kBegin, kEnd, kBegin, 1};
  EXPECT_EQ(VerdictOf(own, kEnd, Scene::kBeside, {kBegin, kEnd}), Verdict::kOutOfBounds);
  EXPECT_EQ(VerdictOf(own, kFar, Scene::kNothing, {}), Verdict::kOutOfBounds);
  EXPECT_EQ(VerdictOf(own, kFar, Scene::kFreed, {kFar, kFar + 8}), Verdict::kOutOfBounds);
  EXPECT_EQ(VerdictOf(pooled, kEnd, Scene::kEdge, {kEnd, kEnd + 8}), Verdict::kNeighbour);
  EXPECT_EQ(VerdictOf(own, kFar + 4, Scene::kLive, {kFar, kFar + 16}), Verdict::kOtherAllocation);
}

TEST(Sightings, EndPointersAndOneBasedPointersAreFine) {
  EXPECT_EQ(VerdictOf({kBegin, kEnd, kBegin, 1}, kBegin - 4, Scene::kEdge, {kBegin - 64, kBegin}),
            Verdict::kFine);
  EXPECT_EQ(VerdictOf({kBegin, kEnd, kEnd - 4, 1}, kEnd, Scene::kEdge, {kEnd, kEnd + 64}),
            Verdict::kFine);
}

TEST(Sightings, WithoutBoundsTheAddressDecides) {
  EXPECT_EQ(VerdictOf({.root = kBegin}, kBegin, Scene::kFreed, {kBegin, kEnd}),
            Verdict::kUseAfterFree);
  EXPECT_EQ(VerdictOf({}, 8, Scene::kNothing, {}), Verdict::kWildPointer);
  EXPECT_EQ(VerdictOf({}, kFar, Scene::kNothing, {}), Verdict::kUnknownMemory);
}

}  // namespace
}  // namespace cudaguard
