// Tests of each multiprocessor's shared memory and arithmetic.
#pragma once

#include <cstdint>
#include <set>
#include <span>

#include "cli/selftest/card.h"

namespace cudaguard::selftest {

TestResult TestSharedMemory(const Card& card);
TestResult TestArithmetic(const Card& card);

// What one block of the compute kernel leaves behind.
struct BlockResult {
  uint32_t digest, multiprocessor;
};

// The multiprocessors with a result other than the most common one.
std::set<uint32_t> Dissenters(std::span<const BlockResult> results);

}  // namespace cudaguard::selftest
