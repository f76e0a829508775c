// Why a kernel runs without inline checks, and how the summary says so.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace cudaguard {

// Stored in the cache, whose key changes with each build of ours.
enum class GapReason : uint8_t {
  kNone,
  kSwitchedOff,
  kNotSelected,
  kNvidiaLibrary,
  kNoPtx,
  kUnreadableImage,
  kUnsupportedPtx,
  kCompileFailed,
  kTooSlow,
  kLaunchLimits,
  kMixedGpus,
  kUnsupportedDriver,
  kNotSeenLoading,
};

struct Gap {
  GapReason reason = GapReason::kNone;
  std::string detail;

  explicit operator bool() const { return reason != GapReason::kNone; }
};

// The counter for launches of the mangled `kernel` from the binary `origin`; either may be unknown.
// Only the first few kernels of a binary are named, and none of an installed library. Thread-safe.
std::atomic<uint64_t>& GapCounter(const Gap& gap, const std::string& kernel,
                                  const std::string& origin);

// The counter for launches of checked kernels with instructions that could not be checked.
std::atomic<uint64_t>& PartialChecksCounter(const std::string& kernel);

// "ns::scale<float>" for the mangled name of `void ns::scale<float>(float*)`.
std::string NameWithoutSignature(const std::string& mangled);

}  // namespace cudaguard
