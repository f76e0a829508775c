#include "kernels/sampling.h"

#include <array>
#include <atomic>
#include <bit>

#include "absl/hash/hash.h"

namespace cudaguard {

using instrument::Sample;

uint64_t CountLikeLaunches(const Work& launch) {
  // A key's hash over its count. Two keys in one place share the count, so that neither starts anew
  // again and again.
  constexpr int kCountBits = 40;
  static constinit std::array<std::atomic<uint64_t>, 1 << 15> counts{};
  const auto& [grid, block, shared_bytes] = launch.shape;
  // Sizes that vary with the data would otherwise make every launch a first one.
  const uint64_t hash =
      absl::HashOf(launch.known, launch.stack, block, std::bit_width(shared_bytes),
                   std::bit_width(uint64_t{grid[0]} * grid[1] * grid[2]));
  std::atomic<uint64_t>* place = &counts[hash % counts.size()];
  uint64_t entry = place->load(std::memory_order_relaxed);
  if (entry != 0 && entry >> kCountBits != hash >> kCountBits) {
    place = &counts[(hash >> 16) % counts.size()];
    entry = place->load(std::memory_order_relaxed);
  }
  entry = (entry != 0 ? entry : hash >> kCountBits << kCountBits) + 1;
  place->store(entry, std::memory_order_relaxed);
  return entry % (uint64_t{1} << kCountBits);
}

Sample ChooseSample(const instrument::KernelLayout& kernel, const LaunchShape& shape,
                    uint64_t count) {
  // An observed block is slow, and the launch waits for it.
  constexpr uint16_t kFirstBudget = 512, kLaterBudget = 96;
  const Options& options = GetOptions();
  const uint8_t for_races = Sample::kRaces | Sample::kRacesInWarps | Sample::kBarriers;
  const auto checks = static_cast<uint8_t>(
      kernel.sampled_checks & ((IsSampled(options.races, count) ? for_races : 0) |
                               (IsSampled(options.uninitialized, count) ? Sample::kUnwritten : 0)));
  if (checks == 0) return {};
  if ((options.races == Sampling::kAll && (checks & for_races) != 0) ||
      (options.uninitialized == Sampling::kAll && (checks & Sample::kUnwritten) != 0))
    return {static_cast<uint8_t>(checks | Sample::kEveryBlock), kernel.cell_log};
  const uint64_t blocks = uint64_t{shape.grid[0]} * shape.grid[1] * shape.grid[2];
  // Steps of the golden ratio spread evenly, however many there are.
  const uint64_t fraction = std::bit_width(count) * 40503 % (1 << 16);
  return {checks, kernel.cell_log, count == 1 ? kFirstBudget : kLaterBudget,
          static_cast<uint32_t>(blocks * fraction >> 16)};
}

}  // namespace cudaguard
