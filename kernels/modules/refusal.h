// Why a kernel runs without inline checks, and how the summary names it.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "base/coverage.h"

namespace cudaguard {

// Stored in the cache, whose key changes with each build of ours.
struct Refusal {
  std::optional<Gap> reason;  // Unset if nothing was refused.
  std::string detail;

  explicit operator bool() const { return reason.has_value(); }
};

// The counter for launches of the mangled `kernel` from the binary `origin`; either may be unknown.
// Only the first few kernels of a binary are named, and none of an installed library. Thread-safe.
std::atomic<uint64_t>& RefusalCounter(const Refusal& refusal, const std::string& kernel,
                                      const std::string& origin);

// The counter for launches of checked kernels with instructions that could not be checked.
std::atomic<uint64_t>& PartialChecksCounter(const std::string& kernel);

// "ns::scale<float>" for the mangled name of `void ns::scale<float>(float*)`.
std::string NameWithoutSignature(const std::string& mangled);

}  // namespace cudaguard
