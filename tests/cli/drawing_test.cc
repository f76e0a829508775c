#include "cli/formats/drawing.h"

#include <gtest/gtest.h>

#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/report/sample_finding.h"

namespace cudaguard {
namespace {

TEST(Drawing, CountsTheBytesOnEachSide) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    Finding finding = SampleFinding();
    const int size = random() % 20, offset = static_cast<int>(random() % 60) - 30,
              length = 1 + random() % 40;
    finding.allocation->size = size;
    finding.access = {0, static_cast<uint64_t>(length), offset};
    int before = 0, after = 0;
    for (int byte = offset; byte < offset + length; ++byte) {
      before += byte < 0;
      after += byte >= size;
    }
    const std::string want =
        absl::StrCat(": ", length - before - after, " inside",
                     before > 0 ? absl::StrCat(", ", before, " before the start") : "",
                     after > 0 ? absl::StrCat(", ", after, " past the end") : "", ".");
    ASSERT_TRUE(absl::StrContains(DrawRange(finding), want)) << want << DrawRange(finding);
  }
}

TEST(Drawing, NamesTheFirstColumnWithAnElementOutside) {
  std::mt19937 random(2);
  for (int round = 0; round < 2000; ++round) {
    Finding finding = SampleFinding();
    const uint64_t rows = 1 + random() % 6, columns = 1 + random() % 12,
                   stride = rows + random() % 4, offset = random() % 450;
    finding.matrix = {rows, columns, stride, 4};
    finding.access->offset = static_cast<int64_t>(offset);
    uint64_t first = 0;
    while (first < columns && offset + (first * stride + rows) * 4 <= finding.allocation->size)
      ++first;
    const std::string picture = DrawMatrix(finding);
    ASSERT_EQ(picture.empty(), first == columns);
    const std::string want = first + 1 == columns
                                 ? absl::StrCat("column ", first)
                                 : absl::StrCat("columns ", first, " to ", columns - 1);
    ASSERT_TRUE(picture.empty() || absl::StrContains(picture, "allocation: " + want))
        << want << picture;
  }
}

TEST(Drawing, TheLargestNumbersDoNotWrap) {
  Finding finding = SampleFinding();
  finding.access = {0, UINT64_MAX, INT64_MAX};
  finding.matrix = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
  EXPECT_TRUE(absl::StrContains(DrawRange(finding), "0 inside, 18446744073709551615 past the end"));
  EXPECT_TRUE(absl::StrContains(DrawMatrix(finding), "columns 0 to 18446744073709551614"));
}

}  // namespace
}  // namespace cudaguard
