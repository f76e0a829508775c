// Gives the checks something plain to work on, where an instruction's extent takes computing.
//
// For a tensor copy that is a `touch` of the last byte of its box. It yields 1, or like any load 0
// if it is denied. Then the box is moved off the tensor, so that whoever waits for it still can.
#pragma once

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// Returns whether it added a `touch`.
bool AddStandIns(Function& function, Module& module);

// Call once the checks are written, as `touch` is no instruction of PTX.
void RemoveStandIns(Function& function);

}  // namespace cudaguard::instrument
