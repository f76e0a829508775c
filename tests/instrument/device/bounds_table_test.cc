#include "instrument/device/bounds_table.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <random>

namespace cudaguard::instrument {
namespace {

using Listing = std::vector<std::pair<uint64_t, uint64_t>>;  // Where each starts, and freed_at.

// Returns the depth.
int List(const std::byte* table, uint32_t index, Listing& out) {
  if (index == 0) return 0;
  TableNode node;
  std::memcpy(&node, table + index * sizeof(TableNode), sizeof(node));
  const int lower = List(table, node.children[0], out);
  out.emplace_back(node.region_begin, node.freed_at);
  return 1 + std::max(lower, List(table, node.children[1], out));
}

uint32_t Root(const std::byte* table, int layer) {
  TableHeader header;
  std::memcpy(&header, table, sizeof(header));
  return header.roots[layer];
}

TEST(BoundsTable, ACopyMadeFromItsChangesListsWhatAMapDoes) {
  std::mt19937 random(1);
  BoundsTable table;
  std::vector<std::byte> copy(BoundsTable::kGrowthBytes);
  uint64_t copied = 0;
  std::map<uint64_t, uint64_t> models[2];
  for (uint64_t step = 1; step <= 30000; ++step) {
    const auto layer = static_cast<Layer>(random() % 2);
    std::map<uint64_t, uint64_t>& model = models[static_cast<int>(layer)];
    const uint64_t begin = 100 * (random() % 4000);
    if (model.emplace(begin, 0).second) {
      table.Insert({.layer = layer, .region_begin = begin, .region_end = begin + 100});
    } else if (random() % 2 == 0) {
      table.MarkFreed(layer, begin, model[begin] = step);
    } else {
      table.Erase(layer, begin);
      model.erase(begin);
    }
    ASSERT_EQ(table.version() % 2, 0);
    if (step % 500 > 3) continue;
    for (const auto [offset, size] : table.ChangesSince(copied))
      std::memcpy(&copy[offset], table.data() + offset, size);
    copied = table.version();
    Listing listing;
    List(copy.data(), Root(copy.data(), static_cast<int>(layer)), listing);
    ASSERT_EQ(listing, Listing(model.begin(), model.end()));
  }
}

TEST(BoundsTable, StaysSmallAndShallowWithAMillionEntriesInOrder) {
  BoundsTable table;
  for (uint64_t i = 1; i <= 1'000'000; ++i)
    table.Insert({.region_begin = i << 10, .region_end = (i + 1) << 10});
  Listing listing;
  EXPECT_LT(List(table.data(), Root(table.data(), 0), listing), 80);
  EXPECT_EQ(listing.size(), 1'000'000);
  EXPECT_LT(table.bytes(), 66'000'000);
}

}  // namespace
}  // namespace cudaguard::instrument
