// Judges a range of bytes that a call is about to touch.
#pragma once

#include <cstdint>

#include "report/finding.h"
#include "shadow/allocation.h"
#include "shadow/use.h"

namespace cudaguard {

enum class RangeStatus : uint8_t {
  kInside,   // Within one live allocation, or empty.
  kUnknown,  // Not memory we track. That is unchecked, not wrong.
  kOverrun,  // It belongs to `allocation` but starts before or ends after it.
  kFreed,    // It belongs to `allocation`, which was freed.
};

struct RangeVerdict {
  RangeStatus status = RangeStatus::kUnknown;
  Allocation allocation;
};

RangeVerdict CheckRange(uint64_t address, uint64_t bytes);

// The bytes by which the range reaches past either end; 0 unless the verdict is kOverrun.
uint64_t OverrunOf(const RangeVerdict& verdict, uint64_t address, uint64_t bytes);

// An address below this is a null pointer with a small offset.
inline constexpr uint64_t kNullPageBytes = 4096;

// Whether `address`, which we do not track, is certain to fault on the current device: null, or
// ordinary host memory that the device cannot page in. Asks the driver.
bool IsUnreachableFromDevice(uint64_t address);

// The kind of finding for a verdict of kOverrun or kFreed.
Kind KindOf(const RangeVerdict& verdict, Direction direction);

// A finding for such a verdict, with its kind, stack, api, operand, access, allocation, message
// and the rows "has" and "overrun". The caller puts its rows ("call", "operand", "needs") first.
Finding DescribeRange(const RangeVerdict& verdict, Direction direction, uint64_t address,
                      uint64_t bytes, const std::string& api, const std::string& operand,
                      StackId stack);

}  // namespace cudaguard
