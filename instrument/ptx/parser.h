#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// Knows the grammar but not the opcodes, so new instructions parse too. The result points into
// `text`. Throws Unsupported.
Module Parse(absl::string_view text);

// The two below are how a pass turns the code that it writes into IR. `module` keeps `text`.

// Adds the variables and functions in `text` to the end of `items`.
void ParseItems(std::string text, Module& module, std::vector<Item>& items);

// In the text of a body, stands for the next of the statements that need no parsing.
inline constexpr absl::string_view kReadyStatement = ".ready";

// Replaces the function's body. `text` may name every register that the function has.
void ParseBody(std::string text, std::vector<Statement> ready, Module& module, Function& function);

}  // namespace cudaguard::instrument
