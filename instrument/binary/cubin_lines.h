// Reads the two line tables of a cubin built with -lineinfo or -G.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "absl/strings/string_view.h"
#include "instrument/binary/cubin.h"
#include "instrument/device/access_site.h"

namespace cudaguard::instrument {

// Where the machine code from each address on comes from, innermost first through inlined calls.
// Addresses are comparable between the tables of one cubin.
using LineTable = std::map<uint64_t, std::vector<SourceLocation>>;

// Lines of the source files.
LineTable ReadSourceLines(const Cubin& cubin);
// Lines of the PTX. After a link, the file names the section that holds the text.
LineTable ReadPtxLines(const Cubin& cubin);

}  // namespace cudaguard::instrument
