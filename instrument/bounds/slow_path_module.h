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

// Appends those that are `called`. If the module `takes_addresses` of its own functions, the table
// stays empty: ptxas would link them all into a kernel that names it, and if one of them calls
// malloc, launching that kernel would fix the heap's size too early.
void AppendSlowPath(const std::set<absl::string_view>& called, bool takes_addresses, Module& module,
                    std::vector<Item>& items);

}  // namespace cudaguard::instrument
