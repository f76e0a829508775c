// Recognises what a program hands the driver to load: a fatbin, its wrapper, a cubin or PTX text.
#pragma once

#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "instrument/binary/fatbin.h"

namespace cudaguard::instrument {

// The forms of one translation unit or linked program, of which the driver picks one.
using Alternatives = std::vector<Code>;

// It points into the bytes it was read from.
struct Image {
  Alternatives program;
  std::vector<Alternatives> objects;        // What `program` was linked from, with -rdc or cuLink.
  std::vector<absl::string_view> archives;  // Host objects and libraries that the link took too.
};

// Nullopt if `bytes` is malformed or none of a fatbin, a cubin and PTX.
std::optional<Alternatives> ReadAlternatives(absl::string_view bytes);

// The same where, as in the driver's API, only the image itself tells its size. One that claims
// more than the process can read is malformed.
std::optional<Image> ReadImageAt(const void* address);

}  // namespace cudaguard::instrument
