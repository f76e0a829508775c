// Recovers the PTX from a cubin built with -lineinfo or -G.
//
// ptxas keeps the text in the cubin, but blanks the lines that say where each instruction is in
// the source. They are put back by way of the machine code, which is mapped to both.
#pragma once

#include <string>
#include <vector>

#include "instrument/binary/cubin.h"

namespace cudaguard::instrument {

// One module for each linked object that had line information; none if the cubin has no PTX.
std::vector<std::string> RecoverPtx(const Cubin& cubin);

}  // namespace cudaguard::instrument
