// Tests of the device's free memory. Each pass covers all of it before the next begins, so that
// the words come back from the memory chips and not from the cache.
#pragma once

#include <cstdint>
#include <vector>

#include "cli/selftest/card.h"

namespace cudaguard::selftest {

class MemoryTests {
 public:
  // Takes what is free, up to `most_bytes`. Throws InputError if that is too little, or if the
  // kernels miss a word that was made wrong on purpose.
  MemoryTests(const Card& card, uint64_t most_bytes);

  uint64_t bytes() const { return bytes_; }
  // Both in bytes read and written per second.
  double CopyBandwidth() const;
  double PassBandwidth() const { return static_cast<double>(bytes_moved_) / seconds_; }

  // Has the next test flip one bit between a write and its read.
  void InjectError() { inject_ = true; }

  TestResult Patterns();
  TestResult MovingInversions();
  TestResult Addresses();

 private:
  struct Chunk {
    CUdeviceptr address;
    uint64_t bytes;
  };
  struct Pass;

  void Sweep(const Chunk& chunk, const Pass& pass) const;
  TestResult Run(const char* name, const std::vector<Pass>& passes);

  const Card& card_;
  CUfunction sweep_;
  std::vector<Chunk> chunks_;
  uint64_t bytes_ = 0, bytes_moved_ = 0;
  double seconds_ = 0;
  bool inject_ = false;
};

}  // namespace cudaguard::selftest
