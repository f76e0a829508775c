#include <gtest/gtest.h>

#include <random>

#include "calls/copy_operand.h"
#include "calls/mapped_memory.h"
#include "shadow/range_check.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

Allocation Make(uint64_t address, uint64_t size, MemoryKind kind = MemoryKind::kDevice,
                uint64_t margin = 0) {
  return {.address = address,
          .size = size,
          .margin_before = margin,
          .margin_after = margin,
          .allocated_at = NextSequence(),
          .kind = kind};
}

TEST(ShadowTable, AgreesWithAByteMap) {
  std::mt19937_64 random(4);
  ShadowTable table;
  std::vector<Sequence> owner(600);
  for (int round = 0; round < 3000; ++round) {
    const Allocation fresh =
        Make(20 + random() % 500, 1 + random() % 40, MemoryKind::kDevice, random() % 8);
    table.Insert(fresh);
    for (uint64_t byte = fresh.region_begin(); byte < fresh.region_end(); ++byte) {
      if (const Sequence old = owner[byte]) std::ranges::replace(owner, old, 0);
    }
    std::fill(&owner[fresh.region_begin()], &owner[fresh.region_end()], fresh.allocated_at);
    const uint64_t probe = random() % owner.size();
    ASSERT_EQ(table.Find(probe).value_or(Allocation()).allocated_at, owner[probe]);
  }
}

TEST(ShadowTable, BlocksHideTheirPoolAndGoWithIt) {
  ShadowTable table;
  table.Insert(Make(1000, 100));
  table.Insert(Make(1010, 10, MemoryKind::kPoolBlock));
  EXPECT_EQ(table.Find(1015)->size, 10);
  EXPECT_EQ(table.Find(1020)->size, 100);
  EXPECT_FALSE(table.MarkFreed(1010, 1));
  EXPECT_TRUE(table.MarkFreed(1000, 1));
  EXPECT_FALSE(table.MarkFreed(1000, 1));
  EXPECT_EQ(table.Find(1015)->size, 100);
}

TEST(CheckRange, IsExactToTheByte) {
  Shadow().Insert(Make(5000, 100, MemoryKind::kDevice, 16));
  const struct {
    const char* why;
    uint64_t address, bytes;
    RangeStatus want;
  } kCases[] = {{"whole", 5000, 100, RangeStatus::kInside},
                {"one too many", 5000, 101, RangeStatus::kOverrun},
                {"one before", 4999, 2, RangeStatus::kOverrun},
                {"at the end", 5100, 1, RangeStatus::kOverrun},
                {"empty at the end", 5100, 0, RangeStatus::kInside},
                {"would wrap", 5050, UINT64_MAX - 20, RangeStatus::kOverrun},
                {"elsewhere", 5116, 1, RangeStatus::kUnknown}};
  for (const auto& c : kCases) EXPECT_EQ(CheckRange(c.address, c.bytes).status, c.want) << c.why;
}

TEST(MappedMemory, JoinsNeighboursAndSplitsAroundAHole) {
  for (const uint64_t address : {9000, 9200, 9100}) TrackMapping(address, 100, "cuMemMap");
  Shadow().Insert(Make(9210, 10, MemoryKind::kPoolBlock));
  EXPECT_EQ(CheckRange(9000, 300).status, RangeStatus::kInside);
  TrackUnmapping(9100, 100);
  EXPECT_EQ(CheckRange(9000, 101).status, RangeStatus::kOverrun);
  EXPECT_EQ(CheckRange(9150, 1).status, RangeStatus::kFreed);
  EXPECT_EQ(CheckRange(9210, 11).status, RangeStatus::kOverrun) << "the block survives";
  TrackAddressFree(9000, 300);
  EXPECT_EQ(CheckRange(9150, 1).status, RangeStatus::kUnknown);
}

TEST(CopyExtent, EndsAtTheLastByteTouched) {
  std::mt19937_64 random(5);
  for (int round = 0; round < 2000; ++round) {
    CUDA_MEMCPY3D copy{.dstXInBytes = random() % 5,
                       .dstY = random() % 3,
                       .dstZ = random() % 3,
                       .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                       .dstDevice = 4096,
                       .WidthInBytes = 1 + random() % 9,
                       .Height = 1 + random() % 4,
                       .Depth = 1 + random() % 4};
    copy.srcMemoryType = CU_MEMORYTYPE_ARRAY;
    copy.dstPitch = copy.dstXInBytes + copy.WidthInBytes + random() % 4;
    copy.dstHeight = copy.dstY + copy.Height + random() % 3;
    uint64_t first = UINT64_MAX;
    uint64_t end = 0;
    for (size_t z = copy.dstZ; z < copy.dstZ + copy.Depth; ++z) {
      for (size_t y = copy.dstY; y < copy.dstY + copy.Height; ++y) {
        const uint64_t row =
            copy.dstDevice + (z * copy.dstHeight + y) * copy.dstPitch + copy.dstXInBytes;
        first = std::min(first, row);
        end = std::max(end, row + copy.WidthInBytes);
      }
    }
    const CopyOperands operands = OperandsOf(copy);
    ASSERT_EQ(operands.size(), 1);
    ASSERT_EQ(operands[0].address, first);
    ASSERT_EQ(ExtentBytes(operands[0]), end - first);
  }
}

TEST(CopyExtent, IsZeroWhenEmptyAndSaturates) {
  EXPECT_EQ(ExtentBytes({.width = 0, .height = 9, .pitch = 9}), 0);
  EXPECT_EQ(ExtentBytes({.width = uint64_t{1} << 62, .element_size = 4}), UINT64_MAX);
  EXPECT_EQ(ExtentBytes({.width = 1, .height = 3, .pitch = uint64_t{1} << 63}), UINT64_MAX);
}

}  // namespace
}  // namespace cudaguard
