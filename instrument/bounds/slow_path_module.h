// The device functions of device/slow_path.cu, as they are pasted into a rewritten module.
#pragma once

#include <set>
#include <vector>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// A variable with their addresses. A function whose address is taken saves the registers that it
// uses; otherwise ptxas makes room for it by spilling in the kernel's hot code. ptxas notices only
// if the caller names the variable.
inline constexpr char kCalleeTable[] = "__cudaguard_callees";

// Appends those that are `called`.
void AppendSlowPath(const std::set<absl::string_view>& called, Module& module,
                    std::vector<Item>& items);

}  // namespace cudaguard::instrument
