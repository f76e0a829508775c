#include "cli/selftest/multiprocessor_tests.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "report/text.h"

namespace cudaguard::selftest {
namespace {

constexpr unsigned kThreads = 1024, kBlocksPerMultiprocessor = 8;

}  // namespace

TestResult TestSharedMemory(const Card& card) {
  CUfunction kernel = card.Kernel("shared_sweep");
  // With all that it may have, a block has its multiprocessor to itself.
  const int bytes = std::max(card.Attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                             card.Attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK));
  CUDAGUARD_REQUIRE(cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    bytes);
  const int blocks =
      card.Attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) * kBlocksPerMultiprocessor;
  for (int bit = 0; bit < 64; ++bit) {
    const uint64_t pattern = uint64_t{1} << bit;
    for (const uint64_t word : {pattern, ~pattern}) {
      card.Launch(kernel, blocks, kThreads, bytes, bytes, word, card.log());
    }
  }
  const Mismatches wrong = card.TakeMismatches();
  return {"shared memory", wrong.count == 0,
          wrong.count == 0
              ? absl::StrFormat("%d KiB in each block", bytes >> 10)
              : absl::StrFormat("%s; the first, on multiprocessor %d, read 0x%016x for 0x%016x",
                                Counted(wrong.count, "wrong word"), wrong.place, wrong.found,
                                wrong.expected)};
}

std::set<uint32_t> Dissenters(std::span<const BlockResult> results) {
  std::map<uint32_t, size_t> votes;
  for (const BlockResult& result : results) ++votes[result.digest];
  const auto majority =
      std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  std::set<uint32_t> dissenters;
  for (const BlockResult& result : results) {
    if (result.digest != majority->first) dissenters.insert(result.multiprocessor);
  }
  return dissenters;
}

TestResult TestArithmetic(const Card& card) {
  constexpr uint32_t kLaunches = 100, kRounds = 2000;
  const int multiprocessors = card.Attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  std::vector<BlockResult> results(size_t{kBlocksPerMultiprocessor} * multiprocessors);
  const size_t bytes = results.size() * sizeof(BlockResult);
  CUdeviceptr on_device = 0;
  CUDAGUARD_REQUIRE(cuMemAlloc, &on_device, bytes);
  std::set<uint32_t> used, wrong;
  for (uint32_t launch = 0; launch < kLaunches; ++launch) {
    CUDAGUARD_REQUIRE(cuMemsetD8, on_device, 0, bytes);
    card.Launch(card.Kernel("compute"), results.size(), kThreads, 0, launch * kThreads, kRounds,
                on_device);
    CUDAGUARD_REQUIRE(cuMemcpyDtoH, results.data(), on_device, bytes);
    for (const BlockResult& result : results) used.insert(result.multiprocessor);
    wrong.merge(Dissenters(results));
  }
  return {"arithmetic", wrong.empty(),
          wrong.empty()
              ? absl::StrFormat("%d of %d multiprocessors ran it, and all agree", used.size(),
                                multiprocessors)
              : "these multiprocessors disagree with the rest: " + absl::StrJoin(wrong, ", ")};
}

}  // namespace cudaguard::selftest
