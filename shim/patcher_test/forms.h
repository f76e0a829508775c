// A kernel for each form of test that the patcher writes.
#pragma once

#include <string>
#include <vector>

namespace cudaguard::patcher_test {

// Each takes (a, b, table, out, shift), and one block of kThreads with as many words of dynamic
// shared memory. Word t of `a` and `b` is t, and `table` holds `a`. With a shift of 0 it makes word
// t of `out` t; with 1, one instruction overruns.
inline constexpr unsigned kThreads = 250;

struct Forms {
  std::string ptx;
  std::vector<std::string> kernels;  // The first is the one that is not patched.
};

Forms FormsFor(int sm);

}  // namespace cudaguard::patcher_test
