#include "calls/races/witness.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "instrument/device/kernel_layout.h"

namespace cudaguard {
namespace {

using instrument::kPlainRead;
using instrument::kPlainWrite;

constexpr uint64_t kBase = 1 << 20;

PastUse CopyOf(Footprint bytes, uint8_t traits, StreamPoint point = {}) {
  return {.point = point,
          .address = bytes.address,
          .certain = bytes,
          .begin = kBase,
          .end = 2 * kBase,
          .identity = 1,
          .traits = traits,
          .evidence = Evidence::kExtent};
}

std::set<uint64_t> BytesOf(const Footprint& footprint) {
  std::set<uint64_t> bytes;
  for (uint64_t i = 0; i < footprint.rows * footprint.row_bytes; ++i)
    bytes.insert(footprint.address + i / footprint.row_bytes * footprint.pitch +
                 i % footprint.row_bytes);
  return bytes;
}

TEST(FindWitness, NamesAByteJustIfTwoExtentsShareOne) {
  std::mt19937 random(5);
  const auto any = [&] {
    return Footprint{kBase + random() % 40, random() % 6, random() % 7, 6 + random() % 3};
  };
  for (int round = 0; round < 5000; ++round) {
    const Footprint a = any(), b = any();
    std::set<uint64_t> common = BytesOf(a);
    std::erase_if(common, [in_b = BytesOf(b)](uint64_t byte) { return !in_b.contains(byte); });
    const std::optional<Witness> witness =
        FindWitness(CopyOf(a, kPlainRead), {}, CopyOf(b, kPlainWrite), {});
    ASSERT_EQ(witness.has_value(), !common.empty()) << round;
    ASSERT_TRUE(!witness || common.contains(witness->address)) << round;
    ASSERT_FALSE(FindWitness(CopyOf(a, kPlainRead), {}, CopyOf(b, kPlainRead), {}));
  }
}

TEST(FindWitness, TakesOnlyWhatAKernelReallyTouched) {
  PastUse kernel = CopyOf({kBase}, kPlainWrite);
  kernel.evidence = Evidence::kTouches;
  const instrument::Touches at_100 = {.write = uint64_t{~100U} << 32 | 7};
  EXPECT_FALSE(FindWitness(kernel, at_100, CopyOf({kBase, 100}, kPlainRead), {}));
  EXPECT_EQ(FindWitness(kernel, at_100, CopyOf({kBase, 101}, kPlainRead), {}).value().earlier.site,
            7);
}

TEST(UseHistory, VisitsWhatIsNotOrderedBeforeAndKeepsOneOfEachAlike) {
  UseHistory history;
  for (Sequence sequence = 1; sequence <= 1000; ++sequence)
    history.Add(CopyOf({kBase, 8}, kPlainWrite, {1, sequence}));
  const PastUse read = CopyOf({kBase, 8}, kPlainRead, {2, 1001});
  const auto visits = [&](Sequence ordered) {
    int count = 0;
    history.ForEachUnordered(read, {{1, ordered}}, [&](const PastUse& /*past*/) { ++count; });
    return count;
  };
  EXPECT_TRUE(history.HasOtherStreams(read));
  EXPECT_EQ(visits(0), 1);
  EXPECT_EQ(visits(1000), 0);
}

TEST(UseHistory, StaysSmallAsMemoryComesAndGoes) {
  UseHistory history;
  for (uint64_t i = 1; i < 50000; ++i) {
    history.Add(
        {.point = {1, i}, .address = i * 64, .begin = i * 64, .end = i * 64 + 64, .identity = i});
    history.Sweep([&](StreamPoint point) { return point.sequence + 10 < i; });
  }
  EXPECT_LT(history.size(), 5000);
}

}  // namespace
}  // namespace cudaguard
