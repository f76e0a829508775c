// What the observer remembers of each piece of shared memory, and when two accesses conflict. It
// runs on the device, and on the host in tests.
#pragma once

#include <cstdint>

#include "instrument/device/judge.h"
#include "instrument/device/observation.h"

namespace cudaguard::instrument {

// One access, in a word that can be exchanged at once. 0 stands for none.
class Stamp {
 public:
  static constexpr uint32_t kLastEpoch = (1 << 12) - 1;
  enum Flag : uint32_t {
    kPresent = 1,
    kAgreed = 2,        // Several threads wrote the same value.
    kAsynchronous = 4,  // The value is then the number of the copy's group.
  };

  CUDAGUARD_DEVICE explicit Stamp(uint64_t bits) : bits_(bits) {}
  CUDAGUARD_DEVICE Stamp(uint32_t time, uint32_t thread, uint32_t site, uint32_t value,
                         uint32_t flags)
      : bits_(uint64_t{site << 16 | (value & 0xffff)} << 32 | time << 13 | thread << 3 | flags |
              kPresent) {}

  CUDAGUARD_DEVICE uint64_t bits() const { return bits_; }
  CUDAGUARD_DEVICE bool Is(Flag flag) const { return (bits_ & flag) != 0; }
  CUDAGUARD_DEVICE uint32_t thread() const { return bits_ >> 3 & 1023; }
  CUDAGUARD_DEVICE uint32_t warp() const { return thread() / 32; }
  CUDAGUARD_DEVICE uint32_t time() const { return static_cast<uint32_t>(bits_) >> 13; }
  CUDAGUARD_DEVICE uint32_t epoch() const { return time() >> kWarpTimeBits; }
  CUDAGUARD_DEVICE uint32_t value() const { return bits_ >> 32 & 0xffff; }
  CUDAGUARD_DEVICE uint32_t site() const { return bits_ >> 48; }  // Its low 16 bits.

 private:
  uint64_t bits_;
};

// The readers are two different threads, and of two warps if there were such.
struct Cell {
  uint64_t writer, first_reader, second_reader;
};

// Whether nothing orders the two.
CUDAGUARD_DEVICE Verdict Conflict(Stamp earlier, Stamp now) {
  if (earlier.epoch() != now.epoch() || earlier.thread() == now.thread()) return Verdict::kFine;
  if (earlier.warp() != now.warp()) return Verdict::kRace;
  const bool apart = earlier.time() != now.time() || (now.time() & kLastWarpTime) == kLastWarpTime;
  return apart ? Verdict::kFine : Verdict::kRaceInWarp;
}

// Whether an asynchronous `copy` is known to be complete; `awaited` as in BlockState, of its
// thread.
CUDAGUARD_DEVICE bool IsComplete(Stamp copy, uint64_t awaited, Stamp now) {
  const bool wait_is_visible = (awaited & 0xffff) < now.epoch() || copy.warp() == now.warp();
  return copy.value() < (awaited >> (wait_is_visible ? 16 : 48) & 0xffff);
}

}  // namespace cudaguard::instrument
