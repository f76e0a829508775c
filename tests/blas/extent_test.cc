#include "blas/extent.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "blas/explain.h"
#include "blas/hints.h"

namespace cudaguard::blas {
namespace {

constexpr Element kFloat{32, false, "floats"};

class Property : public testing::Test {
 protected:
  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }

  Operand Random(Layout layout) {
    Operand operand{.address = static_cast<uint64_t>(1 << 20) + 4 * Between(0, 60),
                    .element = kFloat,
                    .layout = layout,
                    .rows = {"m", layout == Layout::kVector ? 1 : Between(0, 7)},
                    .columns = {"n", Between(0, 7)}};
    operand.step = {"ld", std::max<int64_t>(operand.rows.value, 1) + Between(0, 6)};
    if (layout == Layout::kVector) operand.step.value = Between(-9, 9);
    if (layout == Layout::kBand) {
      operand.below.value = Between(0, 8);
      operand.above.value = Between(0, 8);
      operand.step.value = operand.below.value + operand.above.value + Between(1, 3);
    }
    return operand;
  }

  // The address of every element, straight from the storage schemes' definitions.
  static std::set<uint64_t> Elements(const Operand& operand) {
    std::set<uint64_t> addresses;
    for (int64_t member = 0; member < operand.batch.value; ++member) {
      for (int64_t j = 0; j < operand.columns.value; ++j) {
        for (int64_t i = 0; i < operand.rows.value; ++i) {
          int64_t row = i;
          if (operand.layout == Layout::kBand) {
            if (i - j > operand.below.value || j - i > operand.above.value) continue;
            row = operand.above.value + i - j;
          }
          const int64_t index =
              member * operand.stride.value + j * std::abs(operand.step.value) + row;
          addresses.insert(operand.address + 4 * index);
        }
      }
    }
    return addresses;
  }

  std::mt19937 random_{1};
};

TEST_F(Property, ExtentEndsAtTheLastElement) {
  for (int round = 0; round < 3000; ++round) {
    Operand operand =
        Random(std::array{Layout::kMatrix, Layout::kBand, Layout::kVector}[round % 3]);
    operand.batch.value = Between(0, 3);
    operand.stride.value = Between(-50, 50);
    const std::set<uint64_t> elements = Elements(operand);
    const Extent extent = ExtentOf(operand);
    ASSERT_EQ(extent.bytes == 0, elements.empty()) << DescribeOperand(operand);
    if (elements.empty()) continue;
    ASSERT_EQ(extent.begin + extent.bytes, *elements.rbegin() + 4) << DescribeExtent(operand);
    if (operand.layout != Layout::kBand) {
      ASSERT_EQ(extent.begin, *elements.begin());
    }
  }
}

TEST_F(Property, OverlapMeansASharedElement) {
  for (int round = 0; round < 20000; ++round) {
    const Operand first = Random(Layout::kMatrix);
    const Operand second = Random(round % 2 == 0 ? Layout::kMatrix : Layout::kVector);
    const std::set<uint64_t> others = Elements(second);
    const bool shared =
        std::ranges::any_of(Elements(first), [&](uint64_t at) { return others.contains(at); });
    ASSERT_EQ(Overlap(first, second), shared) << DescribeExtent(first) << DescribeExtent(second);
    ASSERT_EQ(Overlap(second, first), shared);
  }
}

TEST_F(Property, HugeValuesNeverWrap) {
  const auto huge = [&] { return Between(0, 1) != 0 ? INT64_MAX : int64_t{1} << Between(31, 62); };
  for (int round = 0; round < 2000; ++round) {
    Operand operand = Random(static_cast<Layout>(Between(0, 6)));
    operand.columns.value = huge();
    operand.step.value = huge();
    operand.rows.value = operand.layout == Layout::kVector ? 1 : operand.step.value;
    operand.batch = {"count", round % 2 == 0 ? 1 : huge()};
    operand.stride = {"stride", round % 4 == 1 ? INT64_MIN : huge()};
    ASSERT_EQ(ExtentOf(operand).bytes, kBeyondAddressSpace);
    ASSERT_NE(DescribeExtent(operand).find("more than the address space"), std::string::npos);
    ASSERT_LE(OverrunHints(operand, 8, 4096).size(), 3);
  }
}

TEST(Extent, PackedAndSubByteElements) {
  EXPECT_EQ(ExtentOf({.element = kFloat, .layout = Layout::kPacked, .columns = {"n", 5}}).bytes,
            60);
  const Operand mask{.element = kBit,
                     .layout = Layout::kMatrix,
                     .rows = {"m", 9},
                     .columns = {"n", 2},
                     .step = {"ld", 128}};
  EXPECT_EQ(ExtentOf(mask).bytes, 18);
}

TEST(Overlap, LeavesRoomInTheOtherHalfOfATriangle) {
  const Operand triangle{.address = 4096,
                         .element = kFloat,
                         .layout = Layout::kTriangle,
                         .rows = {"n", 8},
                         .columns = {"n", 8},
                         .step = {"ld", 8}};
  Operand block{.address = 4096 + 16,
                .element = kFloat,
                .layout = Layout::kMatrix,
                .rows = {"m", 4},
                .columns = {"n", 2},
                .step = {"ld", 8}};
  EXPECT_FALSE(Overlap(triangle, block));
  block.address = triangle.address;
  EXPECT_TRUE(Overlap(triangle, block));
}

TEST(Element, MinusZeroIsZero) {
  const float values[] = {-0.0F, 0.0F, 1e-40F};
  EXPECT_TRUE(IsZero(values, ElementOf(CUDA_C_32F)));
  EXPECT_FALSE(IsZero(values + 1, ElementOf(CUDA_C_32F)));
}

}  // namespace
}  // namespace cudaguard::blas
