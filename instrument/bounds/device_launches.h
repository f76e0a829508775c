// Makes launches from the device pass the parameter that checks add to a kernel.
#pragma once

#include <set>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// Has each such launch pass a LaunchHeader of zeroes, which lets every access pass until a checked
// function fills it in. Returns the kernels launched, which must then take that and no more.
// Throws Unsupported unless each launch names a kernel of this module.
std::set<absl::string_view> ExtendDeviceLaunches(Module& module);

}  // namespace cudaguard::instrument
