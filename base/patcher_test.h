// What the core and cudaguard-patcher-test agree on. The core runs that program under itself.
#pragma once

namespace cudaguard::patcher_test {

inline constexpr char kProgram[] = "cudaguard-patcher-test";
// Set in its environment. Every kernel then goes to the patcher.
inline constexpr char kVariable[] = "CUDAGUARD_TESTING_PATCHER";
inline constexpr char kUnpatchedKernel[] = "control";
// In the name of a kernel that is patched as if it had none to spare.
inline constexpr char kWithoutPredicates[] = "_without_predicates";
inline constexpr char kWithoutRegisters[] = "_without_registers";

enum Status : int { kPassed = 10, kFailed, kCannotTell };

}  // namespace cudaguard::patcher_test
