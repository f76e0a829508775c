// Which frames are the user's own, for a report to lead with.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "base/frame.h"
#include "report/finding.h"

namespace cudaguard {

// For each frame, whether it is in none of a framework, generated code, a header and the system.
std::vector<bool> MarkUsersFrames(const Stack& stack);

// The innermost of those, or failing that ProgramFrame. Null if `stack` is empty.
const Frame* UserFrame(const Stack& stack);

// The same in the finding's guilty stack.
const Frame* UserFrame(const Finding& finding);

// The PyTorch operator that the stack is in, such as "aten::add_" or "EmbeddingBackward0"; or "".
std::string OperatorOf(const Stack& stack);

// With "..." for what a long pair of angle brackets or parentheses holds.
std::string Abridged(absl::string_view name);

}  // namespace cudaguard
