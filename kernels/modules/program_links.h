// Remembers what the program links with cuLink*, so that loading the result finds the PTX behind
// it. The program itself gets the cubin it would have had, and may store it. Thread-safe.
#pragma once

#include <cuda.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "instrument/binary/image.h"

namespace cudaguard {

struct LinkInput {
  std::string bytes;
  std::string assembler_options;
};
using LinkInputs = std::vector<LinkInput>;

void NoteLinkCreated(CUlinkState link, std::string assembler_options);
void NoteLinkInput(CUlinkState link, LinkInput input);
void NoteLinkComplete(CUlinkState link, const void* cubin);
void NoteLinkDestroyed(CUlinkState link);

// If `image` is the result of a recent link, adds the inputs to it. They live as long as the
// result.
std::shared_ptr<const LinkInputs> AddLinkInputs(instrument::Image& image);

}  // namespace cudaguard
