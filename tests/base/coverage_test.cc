#include "base/coverage.h"

#include <gtest/gtest.h>

#include <set>
#include <string>

namespace cudaguard {
namespace {

TEST(Gaps, HaveIdsOfTheirOwn) {
  std::set<std::string> ids;
#define CUDAGUARD_GAP(name, id, notice, wording, advice) EXPECT_TRUE(ids.insert(id).second) << (id);
#include "base/gaps/gaps.inc"
#undef CUDAGUARD_GAP
}

TEST(GapCounter, JoinsWordingAndAdviceAndKeepsUsersTextAsItIs) {
  ResetCoverage();
  GapCounter(Gap::kTooSlow, "k$1", " (over 2 s)") += 3;
  GapCounter(Gap::kTooSlow, "never launched");
  ++GapCounter(Gap::kCublasNested);

  const std::vector<CoverageReason> reasons = CoverageSoFar().reasons;
  ASSERT_EQ(reasons.size(), 2);
  EXPECT_EQ(reasons[0].id, "compile-limit");
  EXPECT_EQ(reasons[0].text,
            "k$1 ran without inline checks: adding them took too long (over 2 s); raise "
            "compile_limit=");
  EXPECT_EQ(reasons[0].count, 3);
  EXPECT_FALSE(reasons[0].minor);
  EXPECT_TRUE(reasons[1].minor);
}

}  // namespace
}  // namespace cudaguard
