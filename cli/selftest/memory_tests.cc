#include "cli/selftest/memory_tests.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/input.h"
#include "report/text.h"

namespace cudaguard::selftest {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kSmallestChunk = uint64_t{2} << 20, kLargestChunk = uint64_t{1} << 30;
constexpr uint64_t kLeftForDriver = uint64_t{128} << 20;
constexpr unsigned kMemoryThreads = 512, kBytesPerThread = 16;
// Three of these keep even a slow card under a minute; such a card gets fewer passes.
constexpr std::chrono::seconds kLongestTest{12};

enum Step : uint32_t { kCheck = 1, kWrite = 2, kFromTop = 4 };

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void FlipBit(CUdeviceptr address) {
  uint64_t word = 0;
  CUDAGUARD_REQUIRE(cuMemcpyDtoH, &word, address, sizeof word);
  word ^= 1;
  CUDAGUARD_REQUIRE(cuMemcpyHtoD, address, &word, sizeof word);
}

}  // namespace

struct MemoryTests::Pass {
  uint32_t steps;
  uint64_t expected, written;
  uint64_t address_mask = 0;
};

MemoryTests::MemoryTests(const Card& card, uint64_t most_bytes)
    : card_(card), sweep_(card.Kernel("sweep")) {
  size_t free = 0, total = 0;
  CUDAGUARD_REQUIRE(cuMemGetInfo, &free, &total);
  const uint64_t wanted = std::min(most_bytes, free - std::min(free, kLeftForDriver));
  for (uint64_t size = kLargestChunk; size >= kSmallestChunk;) {
    CUdeviceptr address = 0;
    if (size <= wanted - bytes_ && CUDAGUARD_DRIVER(cuMemAlloc)(&address, size) == CUDA_SUCCESS) {
      chunks_.push_back({address, size});
      bytes_ += size;
    } else {
      size /= 2;
    }
  }
  if (chunks_.empty()) throw InputError("the self-test needs at least 2 MiB of device memory");

  Sweep(chunks_.back(), {kWrite, 0, 0});
  FlipBit(chunks_.back().address);
  Sweep(chunks_.back(), {kCheck, 0, 0});
  if (card_.TakeMismatches().count == 0) {
    throw InputError("the self-test cannot judge this device: its kernels have no effect");
  }
}

void MemoryTests::Sweep(const Chunk& chunk, const Pass& pass) const {
  card_.Launch(sweep_, chunk.bytes / kBytesPerThread / kMemoryThreads, kMemoryThreads, 0,
               chunk.address, pass.address_mask, pass.expected, pass.written, pass.steps,
               card_.log());
}

TestResult MemoryTests::Run(const char* name, const std::vector<Pass>& passes) {
  const Clock::time_point start = Clock::now();
  size_t done = 0;
  for (const Pass& pass : passes) {
    if (done >= 2 && Clock::now() - start > kLongestTest) break;
    for (size_t i = 0; i < chunks_.size(); ++i) {
      Sweep(chunks_[(pass.steps & kFromTop) != 0 ? chunks_.size() - 1 - i : i], pass);
    }
    CUDAGUARD_REQUIRE(cuStreamSynchronize, nullptr);
    if (std::exchange(inject_, false)) FlipBit(chunks_[0].address + chunks_[0].bytes / 2);
    bytes_moved_ += bytes_ * std::popcount(pass.steps & (kCheck | kWrite));
    ++done;
  }
  seconds_ += SecondsSince(start);
  const Mismatches wrong = card_.TakeMismatches();
  if (wrong.count == 0)
    return {name, true, absl::StrFormat("%d of %d passes", done, passes.size())};
  return {name, false,
          absl::StrFormat("%s; the first, at %#x, read 0x%016x for 0x%016x",
                          Counted(wrong.count, "wrong word"), wrong.place, wrong.found,
                          wrong.expected)};
}

double MemoryTests::CopyBandwidth() const {
  constexpr int kCopies = 20;
  const auto [address, size] = chunks_.front();
  Clock::time_point start;
  for (int copy = -1; copy < kCopies; ++copy) {  // The first one only wakes the device.
    CUDAGUARD_REQUIRE(cuMemcpyDtoD, address, address + size / 2, size / 2);
    if (copy >= 0) continue;
    CUDAGUARD_REQUIRE(cuStreamSynchronize, nullptr);
    start = Clock::now();
  }
  CUDAGUARD_REQUIRE(cuStreamSynchronize, nullptr);
  return static_cast<double>(size * kCopies) / SecondsSince(start);
}

TestResult MemoryTests::Patterns() {
  std::vector<Pass> passes;
  for (const uint64_t pattern :
       {0x0000000000000000UL, 0x5555555555555555UL, 0x00ff00ff00ff00ffUL}) {
    for (const uint64_t word : {pattern, ~pattern}) {
      passes.insert(passes.end(), {{kWrite, 0, word}, {kCheck, word, 0}});
    }
  }
  return Run("patterns", passes);
}

TestResult MemoryTests::MovingInversions() {
  std::vector<Pass> passes;
  for (int bit = 0; bit < 8; ++bit) {
    const uint64_t word = 0x0101010101010101UL << bit;
    passes.insert(passes.end(), {{kWrite, 0, word},
                                 {kCheck | kWrite, word, ~word},
                                 {kCheck | kWrite | kFromTop, ~word, word},
                                 {kCheck, word, 0}});
  }
  return Run("moving inversions", passes);
}

TestResult MemoryTests::Addresses() {
  constexpr uint64_t kAll = ~uint64_t{0};
  return Run(
      "addresses",
      {{kWrite, 0, 0, kAll}, {kCheck | kWrite | kFromTop, 0, kAll, kAll}, {kCheck, kAll, 0, kAll}});
}

}  // namespace cudaguard::selftest
