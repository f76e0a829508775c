// Runs one call on buffers of exactly the sizes that the table computes.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "blas/call.h"
#include "blas/operand.h"

namespace cudaguard::blas {

using Random = std::mt19937;

inline int64_t Between(Random& random, int64_t low, int64_t high) {
  return std::uniform_int_distribution(low, high)(random);
}

using Addresses = std::map<std::string, uint64_t>;  // By operand name.

struct Returned {
  int status = 0;
  uint64_t value = 0;  // Of a legacy function.
};

struct Case {
  std::string text;
  Operands operands;
  std::function<Returned(const Addresses&)> call;
  int64_t largest_integer = 3;  // In an input; the least is 1.
};

// Each check returns what is wrong. Nullopt means that the library does not support the call.
using Complaints = std::optional<std::vector<std::string>>;

// Without the checker: each operand's last element matters, and nothing after it does.
Complaints CheckExtents(const Case& test, Random& random);

// Under the checker: the call goes through.
Complaints CheckAccepted(const Case& test, Random& random);

// Under the checker: moving any one operand up by an element gets the call refused.
Complaints CheckRefused(const Case& test, Random& random);

// A fault ends the process. `overrides` replaces some operands' addresses.
Returned RunOnce(const Case& test, Random& random, const Addresses& overrides);

}  // namespace cudaguard::blas
