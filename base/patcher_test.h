// What the core and cudaguard-patcher-test agree on. The core runs that program under itself.
#pragma once

namespace cudaguard::patcher_test {

inline constexpr char kProgram[] = "cudaguard-patcher-test";
// Set in its environment. Every kernel then goes to the patcher.
inline constexpr char kVariable[] = "CUDAGUARD_TESTING_PATCHER";
inline constexpr char kUnpatchedKernel[] = "control";
// Ends the name of a kernel that is patched as if it had no predicate to spare.
inline constexpr char kBorrowing[] = "_borrowing";

enum Status : int { kPassed = 10, kFailed, kCannotTell };

}  // namespace cudaguard::patcher_test
