// Rewrites and compiles a module, and makes sure that the result can stand in for the original.
#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "instrument/binary/image_sources.h"
#include "kernels/modules/checked_module.h"

namespace cudaguard {

// Gives up soon after `cancelled` is set. `patcher_works` is asked only where that would do better.
// If no kernel gets checks, the result has a cubin only where the program brought none to patch.
BuiltModule BuildCheckedModule(const instrument::Sources& sources,
                               const std::function<bool()>& patcher_works,
                               const std::atomic<bool>& cancelled);

// Compiles one of NVIDIA's modules as the driver would, so that it has a cubin to patch.
BuiltModule BuildUnchangedModule(const instrument::Sources& sources,
                                 const std::atomic<bool>& cancelled);

// Whether the globs of kernels= and skip_kernels= select the kernel. They are tried on its mangled
// name, its name with and without template arguments, and its whole signature.
bool IsSelected(const std::string& mangled, const std::string& wanted, const std::string& skipped);

}  // namespace cudaguard
